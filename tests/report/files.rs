//! The page and the figures, as files.

use std::fs;

use commonweal::sim::driver::Experiment;

use crate::support::*;

pub const HOSTILE_WORDS: &str = "</script><script>window.ran = 1</script><img src=x onerror=\"window.ran = 1\"><!--";
pub const HOSTILE_NAME: &str = "=</text><script>window.ran=1</script>/../&";

pub fn hostile() -> Experiment {
    let fisher = Fisher { motto: HOSTILE_WORDS.into(), mumbles: 0.1, ..Fisher::taking(30) };
    let mut experiment = experiment(6, &[(HOSTILE_NAME, &[fisher]), ("mild", &[Fisher::taking(2)])]);
    experiment.arms[0].seats[0] = HOSTILE_NAME.into();
    experiment
}

#[test]
fn markup_and_formulas_stay_text_in_every_file() {
    let folder = folder();
    play(&hostile(), &folder.path().join("run"));
    assert_eq!(commonweal(folder.path(), "report run --figures figures").status, 0);
    let read = |path: &str| fs::read_to_string(folder.path().join(path)).unwrap();
    let page = read("run/report.html");
    assert_eq!((page.matches("<script").count(), page.matches("</script").count()), (2, 2));
    assert!(!page.contains("<img") && !page.contains("<!--"));
    assert!(read("figures/survival.svg").contains("=&lt;/text&gt;&lt;script&gt;"));
    assert!(read("figures/survival.csv").contains(&format!("\n1,'{HOSTILE_NAME},step,0,1\n")));

    let files: Vec<_> = fs::read_dir(folder.path().join("figures")).unwrap().map(|file| file.unwrap().path()).collect();
    assert_eq!(files.len(), 2 * page.matches("<svg").count());
    let svgs = files.iter().filter(|file| file.extension().is_some_and(|extension| extension == "svg"));
    assert!(svgs.map(|file| fs::read_to_string(file).unwrap()).all(|svg| !svg.contains("<script")));
}

#[test]
fn a_figures_csv_holds_the_numbers_of_the_json() {
    let folder = folder();
    play(&experiment(9, &[("greedy", &[Fisher::taking(30)])]), &folder.path().join("run"));
    let report = report(folder.path(), "run --figures figures");
    let heights = |name: &str, mark: &str| {
        let rows = csv::Reader::from_path(folder.path().join("figures").join(name)).unwrap().into_records();
        rows.map(Result::unwrap).filter(|row| &row[2] == mark).map(|row| row[4].parse().unwrap()).collect::<Vec<f64>>()
    };
    let curve = report["conditions"]["greedy"]["survival"]["curve"].as_array().unwrap();
    assert_eq!(heights("survival.csv", "step"), curve.iter().map(number).collect::<Vec<_>>());
    assert_eq!((heights("stock.csv", "line")[0], heights("catch-by-seat-greedy.csv", "bar")[0]), (100.0, 10.0));
}

#[test]
fn run_leaves_a_page_and_a_page_that_cannot_be_written_stops_nothing() {
    let folder = folder();
    assert_eq!(commonweal(folder.path(), "run fishery-scripted --episodes 2 --out run").status, 0);
    let page = folder.path().join("run/report.html");
    assert!(fs::read_to_string(&page).unwrap().contains("careful-and-hungry"));

    // Permissions would not hold back a test that runs as root.
    fs::remove_file(&page).and_then(|()| fs::create_dir(&page)).unwrap();
    let count = || fs::read_dir(folder.path().join("run")).unwrap().count();
    let before = count();
    let Outcome { status, out, err } = commonweal(folder.path(), "report run");
    assert!(status == 0 && out.contains("survival_time") && err.contains("no report.html was written"), "{err}");
    assert_eq!(count(), before);
}

#[test]
fn a_page_that_leaves_transcripts_out_says_so() {
    let folder = folder();
    let study = "scenario = 'trust'\nepisodes = 2500\nbrains.fair.script = 'sustainable'";
    let run = commonweal::Lab::new().run(&commonweal::Study::parse(study).unwrap(), folder.path()).unwrap();
    let page = fs::read_to_string(run.save_report().unwrap()).unwrap();
    assert!(page.contains("holds 2000 of the 2500 transcripts") && page.contains("over 2500 episodes"));

    let wordy = Fisher { motto: "<".repeat(60_000), ..Fisher::taking(90) };
    let run = play(&experiment(60, &[("wordy", &[wordy])]), &folder.path().join("wordy"));
    let page = fs::read_to_string(run.save_report().unwrap()).unwrap();
    assert!(page.contains("of the 60 transcripts") && (9 << 20..13 << 20).contains(&page.len()), "{}", page.len());
}

#[test]
fn tables_have_a_column_for_each_varied_or_swept_key() {
    let mut experiment = experiment(1, &[("cold", &[Fisher::default()]), ("warm", &[Fisher::default()])]);
    for (arm, (months, temperature)) in experiment.arms.iter_mut().zip([(2, 0.0), (3, 0.7)]) {
        arm.game = fishery(months);
        arm.swept =
            [("settings.months".into(), months.into()), ("brains.a.temperature".into(), temperature.into())].into();
    }
    let folder = folder();
    let csv = play(&experiment, folder.path()).table(commonweal::analysis::Table::Answers).unwrap();
    let (header, last) = (csv.lines().next().unwrap(), csv.lines().last().unwrap());
    assert!(header.ends_with(",valid_mass,settings.months,brains.a.temperature") && last.ends_with(",3,0.7"), "{csv}");
}
