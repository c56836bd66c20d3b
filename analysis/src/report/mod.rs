//! The report as files: one page, and each figure as SVG and CSV.

mod episodes;
mod forest;
mod overview;
mod page;
mod plot;
mod shapes;

use std::collections::HashSet;
use std::fs;
use std::io::{self, Write};
use std::path::Path;

use commonweal_sim::Value;
use commonweal_sim::journal::Journal;

use crate::export::cell;
use crate::section::{Figure, Section};
use crate::{OutputError, Summary};

/// The page's name in a run's folder.
pub const PAGE_NAME: &str = "report.html";

/// Writes the page to `path`. `journals` are the runs of `summary`, in its order.
pub fn save_page(summary: &Summary, journals: &[&Journal], path: &Path) -> Result<(), OutputError> {
    let transcripts = episodes::Transcripts::gather(summary, journals)?;
    Ok(replace(path, page::render(summary, &transcripts).as_bytes())?)
}

/// Writes each figure into `folder` as `NAME.svg` and `NAME.csv`, and says how many figures there are.
pub fn save_figures(summary: &Summary, folder: &Path) -> Result<usize, OutputError> {
    write_figures(overview::sections(summary).iter().chain(&summary.sections), folder)
}

/// Writes a section that belongs to no run into `folder`: its page, and its figures as [`save_figures`] does.
pub fn save_section(section: &Section, folder: &Path) -> Result<(), OutputError> {
    write_figures([section], folder)?;
    Ok(replace(&folder.join(PAGE_NAME), page::render_alone(section).as_bytes())?)
}

fn write_figures<'a>(sections: impl IntoIterator<Item = &'a Section>, folder: &Path) -> Result<usize, OutputError> {
    fs::create_dir_all(folder).map_err(naming(folder))?;
    let mut names = HashSet::new();
    for figure in sections.into_iter().flat_map(|section| &section.figures) {
        save_figure(figure, folder, &file_name(&figure.name, &mut names))?;
    }
    Ok(names.len())
}

/// Writes one figure into `folder` as `NAME.svg` and `NAME.csv`.
pub fn save_figure(figure: &Figure, folder: &Path, name: &str) -> Result<(), OutputError> {
    replace(&folder.join(format!("{name}.svg")), plot::svg(figure).as_bytes())?;
    Ok(replace(&folder.join(format!("{name}.csv")), &points_as_csv(figure)?)?)
}

/// A name that stays in its folder and is not yet `taken`, also where case is ignored.
fn file_name(wanted: &str, taken: &mut HashSet<String>) -> String {
    let words = wanted.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    let plain: String = words.collect::<Vec<_>>().join("-").to_lowercase().chars().take(60).collect();
    let plain = if plain.is_empty() { "figure".into() } else { plain };
    let mut names = [plain.clone()].into_iter().chain((2..).map(|count| format!("{plain}-{count}")));
    names.find(|name| taken.insert(name.clone())).expect("the names never run out")
}

fn points_as_csv(figure: &Figure) -> io::Result<Vec<u8>> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    csv.write_record(["layer", "label", "mark", "x", "y"])?;
    for (place, layer) in figure.layers.iter().enumerate() {
        for (x, y) in &layer.points {
            let label = cell(Value::from(layer.label.as_str()));
            csv.write_record([&(place + 1).to_string(), &label, layer.mark.name(), &x.to_string(), &y.to_string()])?;
        }
    }
    csv.into_inner().map_err(|error| error.into_error())
}

/// A reader sees the old file or the new one, never a part.
fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // `tempfile`'s own files are for their owner only, and a report is for sharing.
    let create = |path: &Path| fs::File::create_new(path);
    let mut file = tempfile::Builder::new().make_in(folder, create).map_err(naming(path))?;
    file.write_all(content).map_err(naming(path))?;
    file.persist(path).map(drop).map_err(|error| naming(path)(error.error))
}

fn naming(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn file_names_are_plain_and_distinct() {
        let taken = &mut HashSet::new();
        let names = ["../../a/b", "A B", "", "stock"].map(|wanted| file_name(wanted, taken));
        assert_eq!(names, ["a-b", "a-b-2", "figure", "stock"]);
    }
}
