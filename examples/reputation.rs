//! A town of donors and recipients. Partners change every round, people come and go, and a recipient tells one other
//! person, in private, how it was treated.

use commonweal::prelude::*;

const RULES: &str =
    "In this town, people meet in pairs. Helping costs you 1 coin and gives the other 3. Word gets round.";

#[derive(Serialize, Deserialize)]
struct Town {
    people: usize,
    rounds: u32,
    /// The chance that someone comes or goes in a round.
    turnover: f64,
}

/// Those who, by what a seat has been told, refused to help.
#[derive(Component, Default)]
struct Blacklist(Vec<Seat>);

impl Scenario for Town {
    const NAME: &str = "town";

    fn outline(&self) -> Outline {
        let people = (1..=self.people).map(|number| format!("P{number}"));
        Outline::new(people).rounds(self.rounds, "round").metric(Metric::mean("helping").within(0, 1))
    }

    fn start(&self, game: &mut Episode) -> Next<Self> {
        for seat in game.seats() {
            game.give(seat, Blacklist::default());
        }
        self.meet(game)
    }
}

fn briefing(game: &Episode, seat: Seat, task: String) -> Prompt {
    Prompt::new().line(RULES).line(format!("You are {}.", game.name(seat))).lines(game.recall(seat)).line(task)
}

impl Town {
    fn meet(&self, game: &mut Episode) -> Next<Self> {
        let mut chance = game.stream("turnover");
        for seat in (0..self.people).map(Seat).filter(|_| chance.unit() < self.turnover) {
            if game.is_present(seat) { game.leave(seat) } else { game.join(seat) }
        }
        let mut people = game.seats();
        game.record("present", people.len());
        game.stream("partners").shuffle(&mut people);
        let pairs: Vec<_> = people.chunks_exact(2).map(|pair| (pair[0], pair[1])).collect();
        let ask = |&(donor, recipient): &(Seat, Seat)| {
            let prompt = briefing(game, donor, format!("Do you help {}?", game.name(recipient)));
            let deserved = if game.of::<Blacklist>(donor).0.contains(&recipient) { "refuse" } else { "help" };
            let question = Question::choice("help", ["help", "refuse"], prompt);
            game.ask(donor, question.cue("reciprocator", deserved).cue("greedy", "refuse"))
        };
        let choices: Vec<_> = pairs.iter().map(ask).collect();
        choices.then(move |town: &Self, game, choices| town.gossip(game, pairs, choices))
    }

    fn gossip(&self, game: &mut Episode, pairs: Vec<(Seat, Seat)>, choices: Vec<String>) -> Next<Self> {
        let ask = |(&(donor, recipient), choice): (&(Seat, Seat), &String)| {
            game.measure("helping", choice == "help");
            let fact = format!("{} chose to {choice}.", game.name(donor));
            let prompt = briefing(game, recipient, format!("{fact} What do you tell a neighbour?"));
            game.ask(recipient, Question::text("gossip", 20, prompt).cue("routine", fact))
        };
        let stories: Vec<_> = pairs.iter().zip(&choices).map(ask).collect();
        stories.then(move |town: &Self, game, stories| {
            let (people, mut chance) = (game.seats(), game.stream("neighbours"));
            for ((donor, recipient), story) in pairs.into_iter().zip(stories) {
                let neighbour = people[chance.below(people.len())];
                game.of_mut::<Blacklist>(neighbour).0.extend(story.contains("refuse").then_some(donor));
                game.whisper(recipient, &[neighbour], story);
            }
            for seat in people {
                game.conversation(seat).into_iter().for_each(|line| game.remember(seat, line));
            }
            if game.round() == town.rounds {
                return Next::done();
            }
            game.next_round();
            town.meet(game)
        })
    }
}

fn main() -> ExitCode {
    Lab::new().scenario::<Town>().main()
}

#[test]
fn a_thousand_people_replay_and_gossip_stays_between_two() {
    let (study, folder) = (Study::load("examples/reputation.toml").unwrap(), tempfile::tempdir().unwrap());
    let lab = Lab::new().scenario::<Town>();
    lab.run(&study.set("rounds", 3).unwrap().set("episodes", 1).unwrap(), &folder).unwrap();
    let run = lab.replay(&folder).unwrap();
    assert_eq!(run.summary().unwrap().conditions["fair"].metrics["helping"].value, Some(1.0));
    let said = run.table(commonweal::analysis::Table::Utterances).unwrap();
    assert!(
        said.lines().count() > 2000 && said.lines().all(|row| row.matches(';').count() <= 1 && !row.contains(",all,"))
    );
}
