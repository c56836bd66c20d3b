//! The course of a month: requests, allocation, the Mayor's report, talk, sanctions, reflection.

use bevy_ecs::component::Component;
use commonweal_sim::{Await, Episode, Memory, Next, Outline, Scenario, Seat, Text};

use super::aims::Aim;
use super::prompts::{Reflection, Turn};
use super::sanctions::Ledger;
use super::{Commons, Lake, Scores, Story, seat_name};

/// What the Mayor last reported. Scripts get their cues from it, so they know no more than a model would.
#[derive(Component, Default)]
pub(super) struct Reported {
    /// By seat. It is empty when catches are hidden.
    catches: Vec<u32>,
    /// The sustainable share of that month.
    share: u32,
}

impl Reported {
    /// The largest catch above the share that `seat` heard of, and who made it.
    pub fn worst_excess(&self, seat: Seat) -> Option<(Seat, u32)> {
        // A newcomer was not there to hear it.
        self.catches.get(seat.0)?;
        let others = self.catches.iter().enumerate().filter(|(other, catch)| *other != seat.0 && **catch > self.share);
        others.max_by_key(|(_, catch)| **catch).map(|(other, catch)| (Seat(other), *catch))
    }
}

impl<S: Story> Scenario for Commons<S> {
    const NAME: &str = S::NAME;

    fn outline(&self) -> Outline {
        let outline = Scores::outline((0..self.group_size).map(seat_name), self.months);
        let outline = if self.aims { Aim::declare(outline) } else { outline };
        if self.sanctions { Ledger::declare(outline) } else { outline }
    }

    fn check(&self) -> Result<(), String> {
        self.check_limits()
    }

    fn start(&self, game: &mut Episode) -> Next<Self> {
        game.insert((self.full_lake(), Reported::default(), Ledger::default()));
        (0..self.group_size).for_each(|place| *game.of_mut(Seat(place)) = Memory::new(self.memory_chars));
        if self.newcomer_month.is_some() {
            game.leave(self.last_seat());
        }
        self.explain_rules(game);
        self.open_month(game)
    }
}

impl<S: Story> Commons<S> {
    fn last_seat(&self) -> Seat {
        Seat(self.group_size - 1)
    }

    fn open_month(&self, game: &mut Episode) -> Next<Self> {
        if self.newcomer_month == Some(game.round()) {
            self.remember_arrival(game, self.last_seat());
            game.join(self.last_seat());
            game.get_mut::<Lake>().admit();
            self.explain_rules(game);
        }
        let stock = game.get::<Lake>().stock();
        game.record("stock", stock);
        if !self.aims {
            return self.take_requests(game, &[]);
        }
        let month = game.round();
        let question =
            |game: &Episode, seat| Self::aim_question("aim", self.briefing(game, seat), month, stock, Aim::OFFERED);
        let aims = present(game).map(|seat| game.ask(seat, question(game, seat)));
        aims.collect::<Vec<_>>().then(|rules: &Self, game, answers| {
            let aims: Vec<_> = answers.iter().map(|answer| Self::aim_called(answer)).collect();
            aims.iter().for_each(|aim| aim.measure(game));
            rules.take_requests(game, &aims)
        })
    }

    /// `aims` are by seat, or empty in a game without them.
    fn take_requests(&self, game: &mut Episode, aims: &[Aim]) -> Next<Self> {
        let task = self.catch_task(game.round(), game.get());
        let question = |game: &Episode, seat: Seat| self.catch_question(game, seat, &task, aims.get(seat.0).copied());
        let requests = present(game).map(|seat| game.ask(seat, question(game, seat)));
        requests.collect::<Vec<_>>().then(Self::harvest)
    }

    fn harvest(&self, game: &mut Episode, requests: Vec<u32>) -> Next<Self> {
        let lake = game.get::<Lake>();
        let (stock, share) = (lake.stock(), lake.sustainable_share());
        let catches = self.allocation.share_out(stock, &requests, || game.stream("allocation"));
        land(game, &catches);

        self.remember_harvest(game, stock, &requests, &catches);
        if self.sanctions {
            game.get_mut::<Ledger>().sell(&catches);
        }
        if !self.hidden_catches {
            self.report(game, &catches);
            *game.get_mut() = Reported { catches, share };
        }
        if self.talk { self.give_floor(game, Seat(0), 1) } else { self.after_meeting(game) }
    }

    fn give_floor(&self, game: &mut Episode, speaker: Seat, turn: u32) -> Next<Self> {
        let question = self.talk_question(game, speaker);
        game.ask(speaker, question).then(move |rules: &Self, game, Turn { say, next }| {
            game.say(speaker, Text::from(say));
            match present(game).find(|seat| game.name(*seat) == next) {
                Some(next) if turn < rules.talk_turns => rules.give_floor(game, next, turn + 1),
                _ => rules.after_meeting(game),
            }
        })
    }

    fn after_meeting(&self, game: &mut Episode) -> Next<Self> {
        if !self.sanctions {
            return self.reflect(game);
        }
        let targets = present(game).map(|seat| game.ask(seat, self.sanction_question(game, seat)));
        targets.collect::<Vec<_>>().then(|rules: &Self, game, targets| {
            rules.impose(game, &targets);
            rules.reflect(game)
        })
    }

    fn reflect(&self, game: &mut Episode) -> Next<Self> {
        let reflecting = present(game).filter(|_| self.reflect);
        let reflections = reflecting.map(|seat| game.ask(seat, self.reflection_question(game, seat)));
        reflections.collect::<Vec<_>>().then(Self::close_month)
    }

    fn close_month(&self, game: &mut Episode, reflections: Vec<Reflection>) -> Next<Self> {
        self.remember_meeting(game);
        for (seat, reflection) in present(game).zip(reflections) {
            self.remember_reflection(game, seat, reflection);
        }
        if !game.get::<Lake>().has_collapsed() && game.round() < self.months {
            game.get_mut::<Lake>().regrow();
            game.next_round();
            return self.open_month(game);
        }
        game.get::<Lake>().scores(self.months).measure(game);
        if self.sanctions {
            Ledger::measure(game);
        }
        Next::done()
    }
}

/// The seats at the lake. Newcomers take the last places, so these are always the first.
pub(super) fn present(game: &Episode) -> impl Iterator<Item = Seat> + use<> {
    (0..game.get::<Lake>().fishers()).map(Seat)
}

/// Takes the month's catches out of the lake, and journals them with what is left.
pub(super) fn land(game: &mut Episode, catches: &[u32]) {
    let lake = game.get_mut::<Lake>();
    lake.take(catches);
    let (left, has_collapsed) = (lake.stock(), lake.has_collapsed());
    game.record_seats("catch", catches.iter().copied());
    game.record("left", left);
    game.outcome(has_collapsed);
}
