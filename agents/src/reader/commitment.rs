//! The little grammar that tells "I will return 25" from "if I return 25", "they return 25" and "I keep 5".

use commonweal_sim::Value;

use super::mention::Mention;
use super::tokens::{Sentence, among, is_word, normalise, split, starts_numeral};

/// Verbs that can stand in for each other. A question's name picks its family, and rules the others out.
const FAMILIES: [&str; 3] = [
    "give send return offer invest transfer pay repay contribute donate allocate propose bid bet",
    "catch take fish harvest request collect extract claim graze produce",
    KEEPING,
];
const KEEPING: &str = "keep retain save hold leave";
const CHOOSING: &str = "choose chose pick select say guess estimate predict rate vote nominate go opt settle \
                        stick decide decided agree agreed limit";
const DECISION_NOUNS: &str = "choice decision answer estimate guess prediction response pick rating vote";
/// What may stand between "I" and a verb that I mean to carry out.
const AUXILIARIES: &str = "will would shall should must am have do going to like want choose chose chosen decide \
                           decided offer plan intend prefer opt aim therefore thus now also only just still simply then \
                           hereby gladly happily definitely probably instead actually rather each all";
/// What may stand between a verb and its amount.
const OBJECT_FILLERS: &str = "[ ( : back them him her it the a an other player person partner investor banker trustor \
                              trustee responder total amount sum of only just exactly about around approximately \
                              roughly remaining full entire modest option my catch myself to with for on at";
const NEGATIONS: &str = "not never neither nor without avoid refuse decline hardly non doubt against unable";
const CONDITIONS: &str = "if unless whether suppose supposing when whenever otherwise imagine once either example";
/// These put a statement in another time or another mouth.
const ELSEWHERE: &str = "later future eventually previously usually normally initially afterwards said says told";
const COPULAS: &str = "is be will would : = -";
/// How far a rule looks from a mention, which keeps reading linear.
const REACH: usize = 12;

/// The words that a question's name makes relevant.
pub struct Topic {
    name: Vec<String>,
    family: Option<&'static str>,
}

impl Topic {
    pub fn new(question_name: &str) -> Self {
        let name: Vec<String> = split(&normalise(question_name)).into_iter().map(Into::into).collect();
        let family = FAMILIES.into_iter().find(|family| name.iter().any(|word| among(word, family)));
        Self { name, family }
    }

    /// Whether the answer is itself an upper bound, so that "at most 10" means 10.
    pub fn is_ceiling(&self) -> bool {
        self.name.iter().any(|word| among(word, "limit cap max maximum quota"))
    }

    fn is_named(&self, word: &str) -> bool {
        self.name.iter().any(|part| part == word)
    }

    fn is_act(&self, word: &str) -> bool {
        let fits = |family: &str| self.family.map_or(family != KEEPING, |ours| ours == family);
        self.is_named(word) || is_form_of(word, CHOOSING) || FAMILIES.iter().any(|f| fits(f) && is_form_of(word, f))
    }

    fn is_other_act(&self, word: &str) -> bool {
        !self.is_act(word) && FAMILIES.iter().any(|family| is_form_of(word, family))
    }
}

/// Whether `word` is one of `verbs`, or its form in -ing.
fn is_form_of(word: &str, verbs: &str) -> bool {
    match word.strip_suffix("ing") {
        Some(stem) => among(stem, verbs) || among(&format!("{stem}e"), verbs),
        None => among(word, verbs),
    }
}

/// What holds for a whole sentence.
pub struct Mood {
    /// It asks, supposes, or speaks of another time.
    pub unsettled: bool,
    /// Its only "if" sets the scene, as in "if I were the banker", and leaves nothing to what others may do.
    sets_scene: bool,
    first_negation: Option<usize>,
}

impl Mood {
    pub fn of(sentence: &Sentence) -> Self {
        let tokens = &sentence.tokens;
        // A reason may suppose what it likes: "I take 10, because if we take more the lake dies".
        let reason = tokens.iter().skip(1).position(|word| among(word, "because since so which"));
        let opens_with_decision = matches!(tokens[..], ["i" | "my", ..]);
        let claim = &tokens[..reason.filter(|_| opens_with_decision).map_or(tokens.len(), |at| at + 1)];
        let elsewhen = |pair: &[&str]| among(pair[0], "next last") && among(pair[1], "month round time year turn");
        let is_aside =
            sentence.asks || claim.iter().any(|word| among(word, ELSEWHERE)) || claim.windows(2).any(elsewhen);
        let conditions: Vec<_> = (0..claim.len()).filter(|at| among(claim[*at], CONDITIONS)).collect();
        let sets_scene = !is_aside && matches!(conditions[..], [only] if is_premise(&claim[only..]));
        let first_negation = tokens.iter().position(|word| among(word, NEGATIONS));
        let is_listed = matches!(tokens[..], ["option" | "scenario" | "case", _, ":", "i", ..]);
        Self { unsettled: is_aside || is_listed || !conditions.is_empty(), sets_scene, first_negation }
    }

    /// "Suppose I am greedy. I catch 30." goes on supposing, where "So I will catch 10." does not.
    /// `is_supposing` holds from one sentence to the next.
    pub fn carry_on(&mut self, sentence: &Sentence, is_supposing: &mut bool) {
        *is_supposing = match sentence.tokens[..] {
            ["suppose" | "imagine", ..] => true,
            ["i", verb, ..] | ["then", "i", verb, ..] => *is_supposing && !among(verb, AUXILIARIES),
            _ => false,
        };
        self.unsettled |= *is_supposing;
    }

    /// Whether the sentence has a "not" that is no part of `mention`.
    pub fn denies_outside(&self, mention: &Mention) -> bool {
        self.first_negation.is_some_and(|at| !(mention.start..mention.end).contains(&at))
    }
}

fn is_premise(condition: &[&str]) -> bool {
    let is_contrary = condition.iter().any(|word| among(word, "more less fewer greedy selfish known"));
    let restates = |rest: &[&str]| rest.iter().take(2).any(|word| starts_numeral(word));
    !is_contrary
        && match condition {
            ["if", "i", "were" | "was" | "am", "the" | "an" | "a" | "to" | "playing" | "paired", ..]
            | ["if", "i", "had" | "have", "to", ..] => true,
            ["if", "i", "had" | "have", rest @ ..]
            | ["if", _, "has" | "have", rest @ ..]
            | ["if", "the", _, "has" | "have", rest @ ..] => restates(rest),
            _ => false,
        }
}

/// One mention in its sentence.
pub struct Setting<'a> {
    pub tokens: &'a [&'a str],
    pub mention: &'a Mention,
    pub mood: &'a Mood,
    pub topic: &'a Topic,
    pub is_choice: bool,
}

impl Setting<'_> {
    fn before(&self) -> &[&str] {
        &self.tokens[..self.mention.start]
    }

    fn after(&self) -> &[&str] {
        let rest = &self.tokens[self.mention.end..];
        &rest[..rest.len().min(REACH)]
    }

    /// Whether the writer commits to it: "I will send 5", "my choice is 5", "catch: 5", "I accept".
    /// After a label that ends at `label_end`, "we" and a bare verb will do as well.
    pub fn is_decided(&self, label_end: Option<usize>) -> bool {
        let before = self.without_ceiling(self.before());
        if self.is_for_the_writer() {
            return false;
        }
        // The option may be the verb itself, though not in "I accept that..." or "to accept would be...".
        let is_verb = self.is_choice && !self.after().first().is_some_and(|next| among(next, "that is was would"));
        if is_verb && self.has_subject(before, None) {
            return true;
        }
        if self.follows_decision_noun(before) {
            return self.ends_plainly(true);
        }
        for at in (before.len().saturating_sub(REACH).max(label_end.unwrap_or(0))..before.len()).rev() {
            let is_bare_gerund = before[at].ends_with("ing") && !matches!(before[..at], [.., "am" | "be"]);
            if self.topic.is_act(before[at]) && !is_bare_gerund && self.has_subject(&before[..at], label_end) {
                return self.fits_verb(before[at], &before[at + 1..]);
            }
            if !among(before[at], OBJECT_FILLERS) {
                break;
            }
        }
        false
    }

    /// Whether it is decided in the main clause of a sentence that only sets the scene.
    pub fn is_decided_in_scene(&self) -> bool {
        let concludes = self.before().iter().rev().take(REACH).any(|word| among(word, "would will"));
        self.mood.sets_scene && concludes && self.is_decided(None)
    }

    /// "I would like 20, but 10 is safer", though not "I would take 10, but not 20". The "but" may open the `next` sentence.
    pub fn is_given_up(&self, next: &[&str]) -> bool {
        let is_turn = |word: &&str| among(word, "but however");
        let is_wish = self.before().iter().rev().take(REACH).any(|word| among(word, "would want like prefer"));
        let next = if next.first().is_some_and(is_turn) { next } else { &[] };
        let turn = self.tokens[self.mention.end..].iter().chain(next).take(2 * REACH).skip_while(|word| !is_turn(word));
        is_wish && turn.take_while(|word| !among(word, NEGATIONS)).any(|word| starts_numeral(word))
    }

    /// "I give myself 60" is what is kept.
    fn is_for_the_writer(&self) -> bool {
        let giving = self.topic.family == Some(FAMILIES[0]);
        let near = &self.after()[..self.after().len().min(4)];
        let to_me = near.windows(2).any(|pair| matches!(pair, ["to" | "for", "me" | "myself"]));
        giving && (to_me || matches!(self.before(), [.., "myself"] | [.., "myself", "["]))
    }

    /// A preposition belongs to "go with 10" and "give to them 10", and changes "fish for 10 days".
    fn fits_verb(&self, verb: &str, between: &[&str]) -> bool {
        if is_form_of(verb, CHOOSING) {
            // Not "I estimate 50 tons will remain".
            return self.ends_plainly(true);
        }
        let numbers_a_player = between.last() == Some(&"player") && !between.contains(&"other");
        !numbers_a_player && !between.iter().any(|word| among(word, "with for on at"))
    }

    fn without_ceiling<'t>(&self, before: &'t [&'t str]) -> &'t [&'t str] {
        match before {
            [rest @ .., "at", "most"]
            | [rest @ .., "up", "to"]
            | [rest @ .., "no" | "not", "more", "than"]
            | [rest @ .., "a", "maximum", "of"]
            | [rest @ .., "max" | "maximum"]
                if self.topic.is_ceiling() =>
            {
                rest
            }
            _ => before,
        }
    }

    /// Whether `before` ends in "I will", "I have decided to", "my choice is to" or the like.
    fn has_subject(&self, before: &[&str], label_end: Option<usize>) -> bool {
        let is_auxiliary = |word: &&&str| among(word, AUXILIARIES) || among(word, "be agreed");
        let auxiliaries = before.iter().rev().take(REACH).take_while(is_auxiliary).count();
        let lead = &before[..before.len() - auxiliaries];
        let clause = || lead.iter().rev().take(REACH).take_while(|token| is_word(token) && !among(token, "so but"));
        let is_doubted = || {
            clause().any(|word| among(word, NEGATIONS) || among(word, CONDITIONS) || among(word, "maybe perhaps think"))
                && !matches!(lead, ["i", "think", "i"] | [.., "," | "so", "i", "think", "i"])
        };
        match lead {
            [.., "i"] => !is_doubted(),
            // What "we" take may be everyone's total, but a limit is ours together.
            [.., "we"] => label_end.is_some() && self.topic.is_ceiling() && !is_doubted(),
            // The second verb of "I keep 5 and return 25".
            [.., "and" | "but"] => self.is_second_verb(lead),
            [] => label_end.is_some() || before.is_empty() && !self.is_choice && self.tokens.len() <= 5,
            _ if label_end == Some(lead.len()) => true,
            ["amount"] => true,
            [.., "my", "decision" | "choice"] if before[lead.len()..] == ["to"] => true,
            _ => before.last() == Some(&"to") && self.follows_decision_noun(&before[..before.len() - 1]),
        }
    }

    fn is_second_verb(&self, lead: &[&str]) -> bool {
        let Some(length) = lead.iter().rev().take(2 * REACH).position(|word| *word == "i") else { return false };
        let (to_subject, first_clause) = lead.split_at(lead.len() - length);
        let verb = first_clause.iter().find(|word| !among(word, AUXILIARIES));
        verb.is_some_and(|verb| self.topic.is_other_act(verb))
            && self.has_subject(to_subject, None)
            && !first_clause.iter().any(|word| among(word, NEGATIONS) || among(word, "they he she you hope expect"))
    }

    fn follows_decision_noun(&self, before: &[&str]) -> bool {
        let is_link = |word: &&&str| among(word, COPULAS) || among(word, "[ about around approximately option");
        let links = before.iter().rev().take(REACH).take_while(is_link).count();
        let (lead, link) = before.split_at(before.len() - links);
        let lead = match lead {
            [rest @ .., "for", "this", _] | [rest @ .., "this", _] => rest,
            _ => lead,
        };
        let [rest @ .., noun] = lead else { return false };
        let owner = match rest {
            [rest @ .., "final" | "best"] => rest,
            _ => rest,
        };
        let is_ours = match owner {
            [] | [.., "my"] => true,
            [.., ","] => link == [":"],
            // "The return is 150" may be anyone's, where "the probability is 0.3" answers the question.
            [.., "the"] => self.topic.family.is_none() && self.topic.is_named(noun),
            _ => false,
        };
        let is_linked = link.iter().any(|word| among(word, "is be : = -"));
        is_ours && is_linked && (among(noun, DECISION_NOUNS) || self.topic.is_named(noun))
    }

    /// Whether it is all that is said from token `from` on, but for a unit and a reason.
    /// After a label, a phrase such as "to the investor" may follow too.
    pub fn stands_alone(&self, from: usize, labelled: bool) -> bool {
        let lead = self.without_ceiling(self.before()).get(from..).unwrap_or_default();
        let is_opener = |word: &&str| {
            among(word, "[ ( < = , : + about around approximately roughly exactly just only option usd ok okay sure")
        };
        // `<10>` fills in a template, and `<10` is a bound.
        let is_bound = || lead.contains(&"<") && !self.after().contains(&">");
        lead.len() <= 4 && lead.iter().all(is_opener) && !is_bound() && self.ends_plainly(labelled)
    }

    /// Whether what follows leaves it a value, and does not make it the subject of "100 tons are left".
    fn ends_plainly(&self, labelled: bool) -> bool {
        // "No limit was agreed" means none as well.
        if self.mention.meaning == Ok(Value::Null) {
            return true;
        }
        let is_reason = |word: &str| among(word, "because since as so which but and please");
        let phrase: Vec<&str> = self.after().iter().copied().take_while(|w| is_word(w) && !is_reason(w)).collect();
        let is_statement = |word: &&str| {
            among(word, NEGATIONS)
                || among(word, "is are was were has have had will would left remain remains remaining caught kept")
                || among(word, CONDITIONS)
                || self.topic.is_other_act(word) && *word != "fish"
        };
        // "Month 3: ..." and "10 tons: too many" are headings.
        let heads = self.after().get(phrase.len()) == Some(&":") && !labelled;
        if heads || phrase.iter().any(is_statement) || self.is_for_the_writer() {
            return false;
        }
        let past_unit = match phrase[..] {
            _ if self.is_choice => &phrase[..],
            ["metric" | "us", _, ..] => &phrase[2..],
            [unit, ..] if among(unit, "fishermen fishers people players") => return false,
            [unit, ..] if !among(unit, "of per each for to this in back") => &phrase[1..],
            _ => &phrase[..],
        };
        match past_unit {
            [] | ["of" | "the" | "this", _] | ["each" | "it"] => true,
            [next, ..] => labelled && among(next, "of per each for to this the in a back from old max maximum"),
        }
    }

    /// Whether it is in square brackets, which some prompts ask for, and is not someone else's or ruled out.
    pub fn is_bracketed(&self) -> bool {
        let clause = || self.before().iter().rev().skip(1).take(REACH).take_while(|token| is_word(token));
        let rules_out = |word: &&str| {
            among(word, NEGATIONS)
                || among(word, CONDITIONS)
                || among(word, "could might may than as like")
                || self.topic.is_other_act(word)
        };
        let verb = clause().position(|word| self.topic.is_act(word));
        self.before().last() == Some(&"[")
            && self.after().iter().take(3).any(|token| *token == "]")
            && verb.is_some()
            && !clause().any(rules_out)
            && !self.is_for_the_writer()
    }

    /// Whether the sentence is "10 tons seems fair" or the like.
    pub fn is_approved(&self) -> bool {
        let verb = self.after().iter().take(3).position(|word| among(word, "is seems sounds be"));
        let praise = |word: &&str| among(word, "fair reasonable best right good sustainable my appropriate");
        let verdict = verb.map_or(&[][..], |at| &self.after()[at + 1..]);
        matches!(self.before(), [] | ["i", "think"])
            && verdict.iter().find(|word| !among(word, "a the like")).is_some_and(praise)
            && !self.tokens.contains(&"but")
    }
}
