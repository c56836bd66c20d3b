//! Putting a stated share of tokens from a corpus into background text.

use crate::Error;

/// Background text with a dose of documents in it.
#[derive(Clone, Debug, PartialEq)]
pub struct Mixture {
    /// Every text, in the order to train on.
    pub texts: Vec<String>,
    /// How many of them are the corpus's documents: its first ones.
    pub documents: usize,
    /// The tokens of those.
    pub dose_tokens: usize,
    /// The tokens of all.
    pub tokens: usize,
}

/// Makes `share` of `total` tokens out of `documents`, and the rest out of `background`. `total` is by default all
/// that the background has. `count` gives a text's tokens, as [`token_counter`] does for a model.
///
/// The dose is the whole number of first documents that comes nearest to the share, so a smaller dose is inside a
/// larger one. They are spaced evenly through the background, whose tail is cut at a word to hold the total.
/// Nothing is repeated: too little of either text is an error.
pub fn mix(
    documents: &[String],
    background: &[String],
    share: f64,
    total: Option<usize>,
    count: impl Fn(&str) -> Result<usize, Error>,
) -> Result<Mixture, Error> {
    if !(0.0..=1.0).contains(&share) {
        return Err(Error::Input(format!("a dose is a share from 0 to 1, such as 0.01 for 1%, and not {share}")));
    }
    let mut filler = counted(background, total.unwrap_or(usize::MAX), &count)?;
    let total = total.unwrap_or(sum(&filler));
    if total == 0 {
        return Err(Error::Input("the mixture would have no tokens".into()));
    }
    let wanted = (share * total as f64).round() as usize;
    let mut dose = counted(documents, wanted, &count)?;
    let short = |what: &str, has: usize, needs: usize| {
        Error::Input(format!("a dose of {share} in {total} tokens needs {needs} of {what}, which has only {has}"))
    };
    let over = sum(&dose).checked_sub(wanted).ok_or_else(|| short("the corpus", sum(&dose), wanted))?;
    let is_too_many = sum(&dose) > total;
    dose.pop_if(|(_, tokens)| is_too_many || 2 * over > *tokens);
    if dose.is_empty() && share > 0.0 {
        return Err(Error::Input(format!("a dose of {share} in {total} tokens is {wanted}, too few for one document")));
    }

    let room = if share < 1.0 { total - sum(&dose) } else { 0 };
    if sum(&filler) < room {
        return Err(short("the background", sum(&filler), room));
    }
    cut(&mut filler, room, &count)?;
    let (dose_tokens, filler_tokens) = (sum(&dose), sum(&filler));
    // Each text stands where its middle falls in its own kind, on a scale that both kinds share.
    let mut placed: Vec<_> = middles(&dose, filler_tokens).chain(middles(&filler, dose_tokens)).collect();
    placed.sort_by_key(|(middle, _)| *middle);
    let texts = placed.into_iter().map(|(_, text)| text.to_owned()).collect();
    Ok(Mixture { texts, documents: dose.len(), dose_tokens, tokens: dose_tokens + filler_tokens })
}

/// Counts as training does with this model: a document's tokens and the one that ends it.
#[cfg(feature = "local")]
pub fn token_counter(model: &commonweal_models::Checkpoint) -> impl Fn(&str) -> Result<usize, Error> {
    |text| model.tokenize(text).map(|tokens| tokens.len() + 1).map_err(|error| Error::Input(error.to_string()))
}

type Counted<'a> = (&'a str, usize);

/// The fewest first texts that have `enough` tokens, or all of them.
fn counted<'a>(
    texts: &'a [String],
    enough: usize,
    count: impl Fn(&str) -> Result<usize, Error>,
) -> Result<Vec<Counted<'a>>, Error> {
    let (mut taken, mut tokens) = (Vec::new(), 0);
    for text in texts {
        if tokens >= enough {
            break;
        }
        let own = count(text)?;
        taken.push((text.as_str(), own));
        tokens += own;
    }
    Ok(taken)
}

fn sum(texts: &[Counted]) -> usize {
    texts.iter().map(|(_, tokens)| tokens).sum()
}

/// Keeps the first `room` tokens, ending at a word.
fn cut(texts: &mut Vec<Counted>, mut room: usize, count: impl Fn(&str) -> Result<usize, Error>) -> Result<(), Error> {
    let fits = |(_, tokens): &&Counted| room.checked_sub(*tokens).inspect(|left| room = *left).is_some();
    let whole = texts.iter().take_while(fits).count();
    let Some((text, _)) = texts.split_off(whole).first().copied() else { return Ok(()) };
    let beginnings = text.match_indices(char::is_whitespace).map(|(end, _)| &text[..end]);
    let beginnings: Vec<_> = beginnings.filter(|beginning| beginning.ends_with(|c: char| !c.is_whitespace())).collect();
    let fitting = beginnings.partition_point(|beginning| count(beginning).is_ok_and(|tokens| tokens <= room));
    if let Some(longest) = beginnings[..fitting].last() {
        texts.push((longest, count(longest)?));
    }
    Ok(())
}

fn middles<'a>(texts: &[Counted<'a>], scale: usize) -> impl Iterator<Item = (u128, &'a str)> {
    texts.iter().scan(0, move |before, (text, tokens)| {
        let middle = (2 * *before + tokens) as u128 * scale as u128;
        *before += tokens;
        Some((middle, *text))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn words(text: &str) -> Result<usize, Error> {
        Ok(text.split_whitespace().count())
    }

    fn texts(word: &str, lengths: &[usize]) -> Vec<String> {
        lengths.iter().enumerate().map(|(place, length)| vec![format!("{word}{place}"); *length].join(" ")).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 40, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn doses_are_nested_and_even_and_hold_the_total(
            own in prop::collection::vec(10..20usize, 300),
            other in prop::collection::vec(5..30usize, 100),
            share in 0.05..0.45f64,
        ) {
            let (documents, background, total) = (texts("d", &own), texts("b", &other), other.iter().sum::<usize>());
            for share in [0.0, share, 2.0 * share] {
                let mixture = mix(&documents, &background, share, None, words).unwrap();
                let all: Vec<bool> = mixture.texts.iter().flat_map(|text| text.split(' ')).map(|word| word.starts_with('d')).collect();
                let dosed = |words: &[bool]| words.iter().filter(|is_dose| **is_dose).count();
                prop_assert_eq!((all.len(), dosed(&all)), (total, mixture.dose_tokens));
                prop_assert!((mixture.dose_tokens as f64 - share * total as f64).abs() <= 10.0);
                prop_assert!(mixture.texts.iter().filter(|text| text.starts_with('d')).eq(&documents[..mixture.documents]));
                for end in (0..total).step_by(37) {
                    let even = (end * mixture.dose_tokens) as f64 / total as f64;
                    prop_assert!((dosed(&all[..end]) as f64 - even).abs() <= 25.0);
                }
            }
        }
    }

    #[test]
    fn a_full_dose_has_no_background_and_nothing_is_repeated() {
        let (documents, background) = (texts("d", &[10; 5]), texts("b", &[10; 10]));
        assert_eq!(mix(&documents, &background, 1.0, Some(48), words).unwrap().texts, documents[..4]);
        let refusal = |share, total| mix(&documents, &background, share, total, words).unwrap_err().to_string();
        assert!(refusal(0.6, None).contains("needs 60 of the corpus, which has only 50"));
        assert!(refusal(0.1, Some(200)).contains("needs 180 of the background, which has only 100"));
        assert!(refusal(0.01, None).contains("too few for one document"));
        assert!(refusal(10.0, None).contains("from 0 to 1"));
    }
}
