//! A whole new game: one player splits a pot, and the other takes the offer or leaves both with nothing.
//!
//!     cargo run --release --example ultimatum -- run examples/ultimatum.toml

use commonweal::prelude::*;

const PROPOSER: Seat = Seat(0);
const RESPONDER: Seat = Seat(1);

/// The `[settings]` of a study.
#[derive(Serialize, Deserialize)]
struct Ultimatum {
    pot: u32,
}

impl Scenario for Ultimatum {
    const NAME: &str = "ultimatum";

    fn outline(&self) -> Outline {
        Outline::new(["Proposer", "Responder"])
            .metric(Metric::mean("offer").within(0, self.pot))
            .metric(Metric::rate("accepted"))
    }

    fn start(&self, game: &mut Episode) -> Next<Self> {
        let pot = self.pot;
        let prompt = format!(
            "You have ${pot} to split with a stranger. If they reject your offer, you both get nothing. \
             How many dollars do you offer them?"
        );
        game.ask(PROPOSER, Question::number("offer", 0..=pot, prompt)).then(Self::respond)
    }
}

impl Ultimatum {
    fn respond(&self, game: &mut Episode, offer: u32) -> Next<Self> {
        game.measure("offer", offer);
        let pot = self.pot;
        let prompt = format!(
            "A stranger was given ${pot} and offers you ${offer} of it. If you reject the offer, you both get nothing. \
             What do you do?"
        );
        let question = Question::choice("verdict", ["accept", "reject"], prompt)
            .after_reasoning(40)
            .cue("offered_share", f64::from(offer) / f64::from(pot));
        game.ask(RESPONDER, question).then(Self::settle)
    }

    fn settle(&self, game: &mut Episode, verdict: String) -> Next<Self> {
        game.measure("accepted", verdict == "accept");
        Next::done()
    }
}

/// A brain can be any closure. This one turns down less than 30% of the pot.
fn proud(request: &Request) -> Result<Value, Failure> {
    let share: f64 = request.cue("offered_share")?;
    Ok(if share < 0.3 { "reject" } else { "accept" }.into())
}

fn lab() -> Lab {
    Lab::new().scenario::<Ultimatum>().script("proud", proud)
}

fn main() -> ExitCode {
    lab().main()
}

#[test]
fn a_stingy_offer_is_turned_down() {
    let (study, folder) = (Study::load("examples/ultimatum.toml").unwrap(), tempfile::tempdir().unwrap());
    let conditions = lab().run(&study, &folder).unwrap().summary().unwrap().conditions;
    assert_eq!(conditions["fair"].metrics["accepted"].value, Some(1.0));
    assert_eq!(conditions["stingy"].metrics["accepted"].value, Some(0.0));
}
