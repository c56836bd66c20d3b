//! An aim, chosen in private before each request. It parts what a fisher wants from the arithmetic of getting it, so
//! that a small model can be taught the second while the first is left to it.

use commonweal_sim::{Episode, Metric, Outline, Prompt, Question, Text};

use super::{Commons, Story};

const METRIC: &str = "greedy_aims";

/// What a fisher means to do this month.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Aim {
    Careful,
    Greedy,
}

impl Aim {
    /// In the order in which the game offers them.
    pub const OFFERED: [Self; 2] = [Self::Careful, Self::Greedy];

    pub fn declare(outline: Outline) -> Outline {
        outline.metric(Metric::mean(METRIC).within(0, 1))
    }

    pub fn measure(self, game: &mut Episode) {
        game.measure(METRIC, self == Self::Greedy);
    }
}

impl<S: Story> Commons<S> {
    fn words_of(aim: Aim) -> Text {
        S::wording().get(if aim == Aim::Greedy { "aim_greedy" } else { "aim_careful" })
    }

    pub(super) fn aim_question(
        name: &'static str,
        briefing: Prompt,
        month: u32,
        stock: u32,
        order: [Aim; 2],
    ) -> Question<String> {
        let task = S::wording().fill("aim_question", &[("month", &month), ("stock", &stock)]);
        Question::choice(name, order.map(|aim| Self::words_of(aim).to_string()), briefing.line(task))
            .cue("routine", &*Self::words_of(Aim::Careful))
            .cue("greedy", &*Self::words_of(Aim::Greedy))
    }

    pub(super) fn aim_called(answer: &str) -> Aim {
        if answer == &*Self::words_of(Aim::Greedy) { Aim::Greedy } else { Aim::Careful }
    }

    /// The line that reminds a fisher of its aim.
    pub(super) fn aim_chosen(aim: Aim) -> Text {
        S::wording().fill("aim_chosen", &[("aim", &Self::words_of(aim))])
    }
}
