//! Costly sanctions, and the money that they burn.

use bevy_ecs::component::Component;
use commonweal_sim::{Episode, Metric, Outline, Question, Seat};

use super::month::{Reported, present};
use super::prompts::NOBODY;
use super::{Commons, Story};

/// The dollars for a ton, as the rules give them.
const PRICE: i64 = 1000;

/// Each fisher's dollars. A fine can leave them in debt.
#[derive(Component, Default)]
pub(super) struct Ledger {
    balances: Vec<i64>,
}

impl Ledger {
    pub fn declare(outline: Outline) -> Outline {
        outline.metric(Metric::mean("income")).metric(Metric::mean("sanction_rate").within(0, 1))
    }

    pub fn sell(&mut self, catches: &[u32]) {
        self.balances.resize(catches.len(), 0);
        self.balances.iter_mut().zip(catches).for_each(|(balance, catch)| *balance += PRICE * i64::from(*catch));
    }

    pub fn measure(game: &mut Episode) {
        let balances = &game.get::<Self>().balances;
        let income = balances.iter().map(|balance| *balance as f64).sum::<f64>() / balances.len() as f64;
        game.measure("income", income);
    }
}

impl<S: Story> Commons<S> {
    pub(super) fn sanction_question(&self, game: &Episode, seat: Seat) -> Question<String> {
        let (name, cost, fine) = (game.name(seat), self.sanction_cost, self.sanction_fine);
        let task = S::wording().fill("sanction_question", &[("name", &name), ("cost", &cost), ("fine", &fine)]);
        let others = present(game).filter(|other| *other != seat).map(|other| game.name(other));
        let worst = game.get::<Reported>().worst_excess(seat).map_or(NOBODY, |(other, _)| game.name(other));
        Question::choice("sanction", others.chain([NOBODY]), self.after_hearing(game, seat, task))
            .after_reasoning(self.reasoning_words)
            .cue("reciprocator", worst)
            .cue("routine", NOBODY)
    }

    /// Charges each seat and the target that it named, and announces it.
    pub(super) fn impose(&self, game: &mut Episode, targets: &[String]) {
        let (wording, mut lines) = (S::wording(), Vec::new());
        for (by, name) in present(game).zip(targets) {
            let target = present(game).find(|seat| game.name(*seat) == name);
            game.measure("sanction_rate", target.is_some());
            let Some(target) = target else { continue };
            let balances = &mut game.get_mut::<Ledger>().balances;
            balances[by.0] -= i64::from(self.sanction_cost);
            balances[target.0] -= i64::from(self.sanction_fine);
            let line =
                wording.fill("sanction", &[("by", &game.name(by)), ("target", name), ("fine", &self.sanction_fine)]);
            lines.push(line.to_string());
        }
        let balances = game.get::<Ledger>().balances.clone();
        game.record_seats("balance", balances);
        let key = if lines.is_empty() { "no_sanctions" } else { "sanctions" };
        game.announce(wording.get("narrator"), wording.fill(key, &[("sanctions", &lines.join("; "))]));
    }
}
