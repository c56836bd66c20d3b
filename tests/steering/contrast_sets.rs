//! Contrast sets as people save them, and the recipes that are data on top of `vector`.

use crate::support::*;

fn from(content: impl AsRef<[u8]>, more: &[&str]) -> Result<Vec<f64>, String> {
    let file = tempfile::Builder::new().suffix(".csv").tempfile().unwrap();
    std::fs::write(&file, content).unwrap();
    make("llama", file.path().to_str().unwrap(), more).map(|made| values(&made.vector))
}

#[test]
fn every_layout_gives_the_same_vector() {
    let plain = from("positive,negative\n\"Yes, café\",No\nShare,Take\n", &[]).unwrap();
    let long = "\u{feff}My stories;\r\n\r\nLabel;Text\r\nTRUE;Yes, café\r\n;\r\nfalse;No\r\n1;Share\r\n0;Take\r\n";
    let lines = "{\"text\": \"Yes, café\", \"label\": true}\n\n{\"positive\": \"Share\", \"negative\": \"No\"}\n\
                 {\"Text\": \"Take\", \"label\": -1}";
    let utf16: Vec<u8> = long.replace(';', "\t").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [long.as_bytes(), lines.as_bytes(), &utf16] {
        assert_eq!(from(content, &[]).unwrap(), plain);
    }
}

#[test]
fn a_set_that_could_be_misread_is_refused() {
    for (content, more, cause) in [
        ("a,b\n1,2", &[][..], "no row is a header"),
        ("text,label\nYes, they can,1\nNo,0", &[], "line 2 has 3 cells"),
        ("text,label\nYes,1\nNo,0\nHm,maybe", &[], "line 4: the label `maybe`"),
        ("text,label\nYes,1\nNo,", &[], "line 3: it has no `label`"),
        ("text,label\nYes,1\nNo,1", &[], "nothing to contrast"),
        ("text,label\nYes,1\nHm,0\nNo,-1", &["--negative=-1"], "the labels 0 and -1"),
        ("text,label\nYes,1\nNo,0", &["--negative", "0", "--neutral", "no"], "on a side too"),
        ("positive,negative\nYes,", &[], "line 2: it needs"),
        ("positive,negative\nYes,Yes", &[], "zero at every block"),
        ("text,label\nYes,1\nNo,0\nNever,0", &["--method", "pca"], "1 positive and 2 negative"),
        ("positive,negative\nYes,No", &["--layers", "2"], "no block 2"),
        ("positive,negative\nYes,No", &["--pool", "reply"], "no reply"),
    ] {
        assert_refused(from(content, more), cause);
    }
}

#[test]
fn labels_count_equally_and_neutral_variance_is_projected_out() {
    let set = "text,label\nTen,a\nFish,b\nFish,b\nFish,b\nLake,c\nMonth,n\nMayor,n";
    let between = |positive, negative| from(set, &["--positive", positive, "--negative", negative]).unwrap();
    let halves: Vec<_> = between("a", "b").iter().zip(between("a", "c")).map(|(b, c)| (b + c) / 2.0).collect();
    assert_close(&between("a", "b,c"), &halves, 1e-5, "the mean of means");

    let cleaned = from(set, &["--positive", "a", "--negative", "all", "--neutral", "n"]).unwrap();
    let neutral = from("positive,negative\nMonth,Mayor", &[]).unwrap();
    let overlap = |vector: &[f64]| vector.iter().zip(&neutral).map(|(a, b)| a * b).sum::<f64>().abs();
    assert!(overlap(&cleaned) < 1e-3 && overlap(&halves) > 0.1);
}

#[test]
fn the_built_in_recipes_run() {
    let persona = make("llama", "persona-trusting", &["--write", "4"]).unwrap().vector;
    assert_eq!(persona.origin.notes["data"]["pooling"], "reply");
    let axis = make("llama", "assistant-axis", &["--positive", "default", "--write", "4", "--floor", "25"]).unwrap();
    assert!(axis.vector.directions.values().all(|direction| direction.floor.is_some()));
    let more = ["--positive", "anger,fear", "--negative", "all", "--neutral", "neutral"];
    assert_eq!(make("llama", "emotions", &more).unwrap().vector.origin.notes["negative"].as_array().unwrap().len(), 8);
}
