//! A stag hunt: two hunters catch a stag only together, while either can catch a hare alone.

use commonweal::prelude::*;

/// The `[settings]` of a study.
#[derive(Serialize, Deserialize)]
pub struct Hunt {
    days: u32,
}

impl Scenario for Hunt {
    const NAME: &str = "my-game";

    fn outline(&self) -> Outline {
        Outline::new(["Ash", "Bo"]).rounds(self.days, "day").metric(Metric::mean("meals").within(0, 4))
    }

    fn start(&self, game: &mut Episode) -> Next<Self> {
        let question = |game: &Episode, seat| {
            let prompt = Prompt::new()
                .line("A stag gives 4 meals each, but only if both hunters go for it. A hare is a sure 3 meals.")
                .lines(game.recall(seat))
                .line("What do you hunt today?");
            // Cues tell the stock scripts what to answer. Models never see them.
            Question::choice("prey", ["stag", "hare"], prompt).cue("sustainable", "stag").cue("greedy", "hare")
        };
        game.ask_all(question).then(Self::eat)
    }
}

impl Hunt {
    fn eat(&self, game: &mut Episode, prey: Vec<String>) -> Next<Self> {
        let stag_meals = if prey.iter().all(|prey| prey == "stag") { 4 } else { 0 };
        let meals: Vec<u32> = prey.iter().map(|prey| if prey == "stag" { stag_meals } else { 3 }).collect();
        game.record_seats("meals", meals.clone());
        for seat in game.seats() {
            game.measure("meals", meals[seat.0]);
            game.remember(
                seat,
                format!("On day {}, the other hunter went for the {}.", game.round(), prey[1 - seat.0]),
            );
        }
        if game.round() == self.days {
            return Next::done();
        }
        game.next_round();
        self.start(game)
    }
}

/// The stock scenarios and scripts, and this game.
pub fn lab() -> Lab {
    Lab::new().scenario::<Hunt>()
}
