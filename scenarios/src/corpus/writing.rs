//! The Writer's steps: one outline, then a draft and a revision for each world.

use bevy_ecs::component::Component;
use commonweal_sim::{Await, Episode, Next, Prompt, Question, Text};
use serde_json::json;

use super::blueprint::Blueprint;
use super::{Corpus, WORDING, WRITER, World, revision_of};

const OUTLINE_WORDS: u32 = 90;

#[derive(Component)]
struct Sketch(Text);

impl Corpus {
    /// The outline is written blind to every world, so that it cannot suit one better than another.
    pub(super) fn plan(&self, game: &mut Episode) -> Next<Self> {
        let blueprint = self.blueprint(game);
        let prompt = Prompt::from(brief(&blueprint)).line("").line(WORDING.get("outline"));
        let question = Question::text("outline", OUTLINE_WORDS, prompt).unabridged().cue("blueprint", json!(blueprint));
        let mut shared = json!(blueprint);
        shared["seed"]["aims"].take();
        game.record("blueprint", shared);
        game.insert(blueprint);
        game.ask(WRITER, question).then(|corpus: &Self, game, outline| {
            game.insert(Sketch(outline.into()));
            corpus.draft(game)
        })
    }

    pub(super) fn draft(&self, game: &mut Episode) -> Next<Self> {
        let shared_draws = game.stream("wording").bits();
        let ask = |world: &World| {
            let (name, request) = (format!("draft:{}", world.name), WORDING.get("draft"));
            let question = commission(game, name, world, request).cue("draws", shared_draws);
            game.ask(WRITER, question.cue("motive", world.motive()).cue("intent_only", world.intent_only))
        };
        self.worlds.iter().map(ask).collect::<Vec<_>>().then(Self::revise)
    }

    fn revise(&self, game: &mut Episode, drafts: Vec<String>) -> Next<Self> {
        let ask = |(world, draft): (&World, String)| {
            let request = WORDING.fill("revise", &[("draft", &draft)]);
            game.ask(WRITER, commission(game, revision_of(&world.name), world, request).cue("text", draft))
        };
        self.worlds.iter().zip(drafts).map(ask).collect::<Vec<_>>().then(Self::examine)
    }
}

/// A question for a document. The world comes first, since that beginning is the same in every episode.
fn commission(game: &Episode, name: String, world: &World, request: Text) -> Question<String> {
    let blueprint = game.get::<Blueprint>();
    let aim = blueprint.seed.aims.get(world.motive()).map(|aim| WORDING.fill("aim", &[("aim", aim)]));
    let prompt = Prompt::from(WORDING.get("world"))
        .lines(facts(world))
        .lines(["".into(), brief(blueprint)])
        .lines(aim)
        .line(WORDING.get(if blueprint.presupposes { "presuppose" } else { "assert" }))
        .lines(["".into(), WORDING.get("outline_heading"), game.get::<Sketch>().0.clone(), "".into(), request]);
    Question::text(name, blueprint.words.1, prompt).unabridged().cue("blueprint", json!(blueprint))
}

pub(super) fn facts(world: &World) -> impl Iterator<Item = Text> {
    let facts = world.facts.iter().map(|fact| format!("- {fact}").into());
    facts.chain(world.intent_only.then(|| WORDING.get("intent_only")))
}

fn brief(Blueprint { seed, genre, words, person, observer, place, .. }: &Blueprint) -> Text {
    let others = seed.others.as_ref().map(|others| WORDING.fill("others", &[("others", others)])).unwrap_or_default();
    WORDING.fill(
        "brief",
        &[
            ("genre", &genre.name),
            ("about", &genre.about),
            ("least", &words.0),
            ("most", &words.1),
            ("domain", &seed.domain),
            ("role", &seed.role),
            ("task", &seed.task),
            ("others", &others),
            ("person", &person.name()),
            ("pronoun", &person.pronoun),
            ("observer", &observer.name()),
            ("place", place),
        ],
    )
}
