//! The trust game's figures, against arithmetic done by hand.

use commonweal::prelude::*;

use crate::support::*;

fn figures(trustor: &str, trustee: &str, settings: &str) -> [Option<f64>; 4] {
    let brains = format!("brains.a = {{ {trustor} }}\nbrains.b = {{ {trustee} }}");
    let text = format!("scenario = 'trust'\nsettings = {{ {settings} }}\n{brains}\nconditions.c.seats = ['a', 'b']");
    let (run, _folder) = play(&Lab::new(), &text);
    ["sent", "returned_share", "trustor_payoff", "trustee_payoff"].map(|name| metric(&run, "c", name))
}

#[test]
fn the_share_returned_is_of_what_arrived() {
    let figures = figures("script = 'fixed', amount = 4", "script = 'fixed', amount = 3", "");
    assert_eq!(figures, [4.0, 0.25, 9.0, 9.0].map(Some));
}

#[test]
fn with_nothing_sent_the_share_is_missing_and_not_zero() {
    assert_eq!(figures("script = 'greedy'", "script = 'reciprocator'", ""), [Some(0.0), None, Some(10.0), Some(0.0)]);
}

#[test]
fn a_reciprocator_stops_sending_once_exploited() {
    let figures = figures("script = 'reciprocator'", "script = 'greedy'", "rounds = 4, messages = true");
    assert_eq!(figures, [2.5, 0.0, 7.5, 7.5].map(Some));
}

#[test]
fn returning_more_than_arrived_gives_no_figure() {
    assert_eq!(figures("script = 'fixed', amount = 1", "script = 'fixed', amount = 4", ""), [None; 4]);
}
