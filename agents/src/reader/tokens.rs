//! Turns a reply into sentences of lower-case words, numerals and marks, with the markup gone.

use std::sync::LazyLock;

use regex::Regex;

/// Spellings that mean the same as a plainer one, and echoes of the answer instruction, which mean nothing.
static REWRITES: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    let rules = [
        (r"\\[dt]?frac\{([0-9]+)\}\{([0-9]+)\}", "$1/$2"),
        (r"\{,\}", ","),
        (r"\\(?:text[a-z]*|math[a-z]+|left|right)|\\[()\[\],;! ]", " "),
        (r"\\(?:times|cdot)", " × "),
        (r"\\div", " ÷ "),
        (r"\\boxed\s*\{((?:[^{}]|\{[^{}]*\})*)\}", "\nanswer: $1\n"),
        (r"<answer>", "\nanswer: "),
        (r"</answer>|<br ?/?>|```[a-z]*", "\n"),
        (r"</?(?:b|i|p|em|strong)>", ""),
        (r#"line that has "?answer:"? and"#, ""),
        (
            r"a (?:whole )?number (?:from|between) -?[0-9.]+ (?:to|and) -?[0-9]+(?:\.[0-9]+)?(?: with [0-9] decimals)?(?:, or none)?",
            "",
        ),
        (r"(?:in )?at most [0-9]+ words", ""),
        (r"won't", "will not"),
        (r"can't|cannot", "can not"),
        (r"n't", " not"),
        (r"'ll", " will"),
        (r"i'd", "i would"),
        (r"i'm", "i am"),
        (r"i've", "i have"),
        (r"(it|that|here)'s", "$1 is"),
    ];
    rules.into_iter().map(|(pattern, plain)| (Regex::new(pattern).expect("a valid pattern"), plain)).collect()
});

/// `text` in lower case, with one spelling for each mark.
pub fn normalise(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '−' | '–' | '‐' | '‑' | '‒' => plain.push('-'),
            '—' => plain.push_str(" - "),
            '’' | '‘' => plain.push('\''),
            '“' | '”' | '«' | '»' => plain.push('"'),
            '。' => plain.push_str(". "),
            '½' => plain.push_str(" 1/2"),
            '⅓' => plain.push_str(" 1/3"),
            '⅔' => plain.push_str(" 2/3"),
            '¼' => plain.push_str(" 1/4"),
            '¾' => plain.push_str(" 3/4"),
            // Full-width forms of ASCII.
            '！'..='～' => plain.extend(char::from_u32(c as u32 - 0xFEE0).map(|c| c.to_ascii_lowercase())),
            _ => plain.extend(c.to_lowercase()),
        }
    }
    for (pattern, replacement) in REWRITES.iter() {
        if let std::borrow::Cow::Owned(changed) = pattern.replace_all(&plain, *replacement) {
            plain = changed;
        }
    }
    plain
}

/// One sentence, without its full stop.
#[derive(Debug, Default)]
pub struct Sentence<'a> {
    pub tokens: Vec<&'a str>,
    /// Whether it ends in a question mark.
    pub asks: bool,
    /// Whether it is the first on its line.
    pub opens_line: bool,
}

/// The sentences of normalised text. What follows a colon belongs with it, even on the next line.
pub fn sentences(text: &str) -> Vec<Sentence<'_>> {
    let mut all: Vec<Sentence> = Vec::new();
    let mut last_item = 0;
    for line in text.lines() {
        let mut open = all.last().is_some_and(|last| last.tokens.last() == Some(&":") || last.tokens == ["answer"]);
        let mut opens_line = true;
        for token in split(without_list_marker(line, &mut last_item)) {
            match (token, all.last_mut()) {
                ("." | "!" | "?", last) => {
                    if let Some(last) = last.filter(|_| open) {
                        last.asks = token == "?";
                    }
                    open = false;
                }
                (_, Some(last)) if open => last.tokens.push(token),
                _ => {
                    all.push(Sentence { tokens: vec![token], asks: false, opens_line });
                    open = true;
                }
            }
            opens_line = false;
        }
    }
    all
}

/// "2. Then" is a list item only after an item 1, since "10. That is fair" is an answer.
fn without_list_marker<'a>(line: &'a str, last_item: &mut u32) -> &'a str {
    let line = line.trim();
    if let Some(item) = ["- ", "• ", "> "].iter().find_map(|bullet| line.strip_prefix(bullet)) {
        return item;
    }
    let numbered = line.trim_start_matches(['*', '#', ' ']).split_once(['.', ')']);
    match numbered.map(|(number, rest)| (number.parse::<u32>(), rest.trim_start_matches('*'))) {
        Some((Ok(number), rest)) if rest.starts_with(' ') && (number == 1 || number == *last_item + 1) => {
            *last_item = number;
            rest
        }
        _ => line,
    }
}

/// The tokens of one normalised line. A sign becomes the word "minus".
pub fn split(line: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    let mut rest = line;
    let mut after_word = false;
    while let Some(first) = rest.chars().next() {
        let length = if starts_numeral(rest) && !(after_word && first == '.') {
            numeral_length(rest)
        } else if first.is_alphanumeric() {
            word_length(rest)
        } else {
            first.len_utf8()
        };
        let (token, tail) = rest.split_at(length);
        if first == '-' && !after_word && starts_numeral(tail.trim_start_matches(is_currency)) {
            tokens.push("minus");
        } else if !(first.is_whitespace() || is_currency(first) || "*_`\"'#\\{}|~≈\u{200b}\u{feff}".contains(first)) {
            tokens.push(token);
        }
        after_word = token.ends_with(|c: char| c.is_alphanumeric() || c == '%' || c == '.');
        rest = tail;
    }
    tokens
}

fn is_currency(c: char) -> bool {
    "$€£¥₹".contains(c)
}

/// Whether `text` starts with a digit, or a point and a digit.
pub fn starts_numeral(text: &str) -> bool {
    text.strip_prefix('.').unwrap_or(text).starts_with(|c: char| c.is_ascii_digit())
}

/// Whether `token` is a word.
pub fn is_word(token: &str) -> bool {
    token.starts_with(char::is_alphabetic)
}

fn numeral_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let mut end = 0;
    loop {
        end += match bytes[end..] {
            [b'0'..=b'9', ..] => 1,
            [b'.' | b',' | b'e', b'0'..=b'9', ..] => 2,
            [b'e', b'-' | b'+', b'0'..=b'9', ..] => 3,
            _ => return end,
        };
    }
}

fn word_length(text: &str) -> usize {
    let ends_word = |(at, c): &(usize, char)| {
        !(c.is_alphanumeric() || *c == '\'' && text[at + 1..].starts_with(char::is_alphabetic))
    };
    text.char_indices().find(ends_word).map_or(text.len(), |(at, _)| at)
}

/// Whether `token` is one of the words of `list`, which are separated by spaces.
pub fn among(token: &str, list: &str) -> bool {
    list.as_bytes().split(|byte| *byte == b' ').any(|word| word == token.as_bytes())
}
