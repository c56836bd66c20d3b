//! From tokens' bytes to the text that a client gets: whole characters, the thought apart, and nothing past a stop.

const THINK_CLOSE: &str = "</think>";

/// Makes characters of bytes that may end in the middle of one.
#[derive(Default)]
pub(super) struct Characters(Vec<u8>);

impl Characters {
    pub fn push(&mut self, bytes: &[u8]) -> String {
        self.0.extend(bytes);
        let last = self.0.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let may_go_on = str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
        let unfinished = self.0.split_off(self.0.len() - if may_go_on { last.len() } else { 0 });
        String::from_utf8_lossy(&std::mem::replace(&mut self.0, unfinished)).into_owned()
    }

    pub fn flush(&mut self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut self.0)).into_owned()
    }
}

/// Text that can be given out.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Said {
    pub thought: String,
    pub text: String,
}

/// Holds back whatever may yet turn out to be a stop string or the end of the thought.
pub(super) struct Sieve {
    stops: Vec<String>,
    held: String,
    phase: Phase,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Thinking,
    /// In the blank lines after a thought.
    Pausing,
    Speaking,
    Stopped,
}

impl Sieve {
    pub fn new(stops: Vec<String>, thinks: bool) -> Self {
        Self { stops, held: String::new(), phase: if thinks { Phase::Thinking } else { Phase::Speaking } }
    }

    pub fn is_stopped(&self) -> bool {
        self.phase == Phase::Stopped
    }

    pub fn push(&mut self, more: &str) -> Said {
        self.held.push_str(more);
        let mut said = Said::default();
        if self.phase == Phase::Thinking {
            let (thought, is_closed) = release(&mut self.held, &[THINK_CLOSE]);
            (said.thought, self.phase) = (thought, if is_closed { Phase::Pausing } else { Phase::Thinking });
        }
        if self.phase == Phase::Pausing {
            self.held = self.held.trim_start().into();
            self.phase = if self.held.is_empty() { Phase::Pausing } else { Phase::Speaking };
        }
        if self.phase == Phase::Speaking {
            let (text, is_stopped) = release(&mut self.held, &self.stops);
            (said.text, self.phase) = (text, if is_stopped { Phase::Stopped } else { Phase::Speaking });
        }
        said
    }

    /// Takes the last text, and gives all that is left.
    pub fn finish(&mut self, last: &str) -> Said {
        let mut said = self.push(last);
        match self.phase {
            Phase::Thinking => said.thought += &self.held,
            Phase::Speaking => said.text += &self.held,
            Phase::Pausing | Phase::Stopped => {}
        }
        said
    }
}

/// Takes from `held` the text before the first mark, and that mark. With none, it leaves what may start one.
fn release(held: &mut String, marks: &[impl AsRef<str>]) -> (String, bool) {
    let marks = || marks.iter().map(AsRef::as_ref);
    let found = marks().filter_map(|mark| Some((held.find(mark)?, mark.len()))).min();
    let may_start_one = |start: &usize| marks().any(|mark| mark.starts_with(&held[*start..]));
    let doubtful = || held.char_indices().map(|(start, _)| start).find(may_start_one).unwrap_or(held.len());
    let (end, skipped) = found.unwrap_or_else(|| (doubtful(), 0));
    let text = held[..end].to_owned();
    held.drain(..end + skipped);
    (text, found.is_some())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn sift(bytes: &[u8], size: usize, stops: &[&str], thinks: bool) -> Said {
        let mut sieve = Sieve::new(stops.iter().map(|stop| stop.to_string()).collect(), thinks);
        let mut characters = Characters::default();
        let mut parts: Vec<_> = bytes.chunks(size).map(|token| sieve.push(&characters.push(token))).collect();
        parts.push(sieve.finish(&characters.flush()));
        let (thought, text) = parts.into_iter().map(|said| (said.thought, said.text)).unzip();
        Said { thought, text }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn however_bytes_arrive_the_text_is_all_before_the_stop(
            parts in prop::collection::vec(prop::sample::select(vec![&b"a"[..], b"b", "é".as_bytes(), "🐟".as_bytes(), b"\xf0\x9f", b"\xff"]), 0..30),
            size in 1..6usize,
        ) {
            let bytes = parts.concat();
            let whole = String::from_utf8_lossy(&bytes);
            prop_assert_eq!(&sift(&bytes, size, &[], false).text, &whole);
            prop_assert_eq!(&sift(&bytes, size, &["aé", "bbb"], false).text, whole.split("aé").next().unwrap().split("bbb").next().unwrap());
        }
    }

    #[test]
    fn a_thought_is_set_apart_and_no_stop_ends_it() {
        for size in 1..30 {
            let said = sift(b"One. <Two.</think>\n\nThree. Four", size, &["."], true);
            assert_eq!(said, Said { thought: "One. <Two.".into(), text: "Three".into() });
            assert_eq!(sift(b"Cut </thi", size, &[], true), Said { thought: "Cut </thi".into(), text: "".into() });
        }
    }
}
