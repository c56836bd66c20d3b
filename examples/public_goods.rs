//! Public goods with punishment: four players pay into a pot that grows and is shared, then may fine one another.

use commonweal::prelude::*;

const PLAYERS: [&str; 4] = ["Ada", "Ben", "Cho", "Dev"];
const TOKENS: u32 = 20;

#[derive(Serialize, Deserialize)]
struct PublicGoods {
    rounds: u32,
    punishment: bool,
}

/// The tokens that a player has made this round.
#[derive(Component)]
struct Earned(f64);

impl Scenario for PublicGoods {
    const NAME: &str = "public-goods";

    fn outline(&self) -> Outline {
        Outline::new(PLAYERS)
            .rounds(self.rounds, "round")
            .metric(Metric::mean("contribution").within(0, TOKENS))
            .metric(Metric::mean("earnings"))
    }

    fn start(&self, game: &mut Episode) -> Next<Self> {
        let question = |game: &Episode, seat| {
            let prompt = self.briefing(game, seat).line("How many tokens do you put in?");
            Question::number("contribution", 0..=TOKENS, prompt).cue("sustainable", TOKENS).cue("greedy", 0)
        };
        game.ask_all(question).then(Self::share_out)
    }
}

impl PublicGoods {
    fn briefing(&self, game: &Episode, seat: Seat) -> Prompt {
        Prompt::new()
            .line(format!("Each round, four players get {TOKENS} tokens and may put any of them in a pot."))
            .line("The pot is multiplied by 1.6 and shared equally.")
            .lines(self.punishment.then_some("Each may then pay 1 token to take 3 from another player."))
            .line(format!("You are {}.", game.name(seat)))
            .lines(game.recall(seat))
    }

    fn share_out(&self, game: &mut Episode, paid: Vec<u32>) -> Next<Self> {
        let share = 0.4 * f64::from(paid.iter().sum::<u32>());
        let news = format!("Round {}: {PLAYERS:?} put in {paid:?}.", game.round());
        game.record_seats("contribution", paid.clone());
        for seat in game.seats() {
            game.measure("contribution", paid[seat.0]);
            game.give(seat, Earned(f64::from(TOKENS - paid[seat.0]) + share));
            game.remember(seat, news.as_str());
        }
        if !self.punishment {
            return self.close(game, Vec::new());
        }
        let question = |game: &Episode, seat: Seat| {
            let others = PLAYERS.into_iter().filter(|name| *name != game.name(seat));
            let free_rider = paid.iter().position(|tokens| *tokens < paid[seat.0]).map_or("nobody", |at| PLAYERS[at]);
            Question::choice("fine", others.chain(["nobody"]), self.briefing(game, seat).line("Whom do you fine?"))
                .cue("sustainable", free_rider)
                .cue("routine", "nobody")
        };
        game.ask_all(question).then(Self::close)
    }

    fn close(&self, game: &mut Episode, fined: Vec<String>) -> Next<Self> {
        for (seat, name) in game.seats().into_iter().zip(fined) {
            if let Some(target) = game.seat_named(&name) {
                game.of_mut::<Earned>(seat).0 -= 1.0;
                game.of_mut::<Earned>(target).0 -= 3.0;
                game.remember(target, format!("Round {}: {} fined you.", game.round(), game.name(seat)));
            }
        }
        for seat in game.seats() {
            game.measure("earnings", game.of::<Earned>(seat).0);
        }
        if game.round() == self.rounds {
            return Next::done();
        }
        game.next_round();
        self.start(game)
    }
}

fn main() -> ExitCode {
    Lab::new().scenario::<PublicGoods>().main()
}

#[test]
fn fines_cost_the_group() {
    let (study, folder) = (Study::load("examples/public_goods.toml").unwrap(), tempfile::tempdir().unwrap());
    let summary = Lab::new().scenario::<PublicGoods>().run(&study, &folder).unwrap().summary().unwrap();
    // 20 kept and a pot of 96; three fines then destroy 12.
    assert_eq!(summary.conditions["lenient"].metrics["earnings"].value, Some(116.0 / 4.0));
    assert_eq!(summary.conditions["strict"].metrics["earnings"].value, Some(104.0 / 4.0));
}
