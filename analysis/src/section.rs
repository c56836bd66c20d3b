//! A part of a report, as data. The terminal, the page, and the SVG and CSV files are all drawn from it.

/// A heading with its findings, tables and figures.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Section {
    /// The heading.
    pub title: String,
    /// Plain sentences, the most important first.
    pub findings: Vec<String>,
    /// Tables, each with its header as the first row.
    pub tables: Vec<Vec<Vec<String>>>,
    /// Plots.
    pub figures: Vec<Figure>,
}

/// One plot.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Figure {
    /// What its files are called, without an extension.
    pub name: String,
    /// What it shows.
    pub title: String,
    /// The horizontal axis. With no label it has no scale either, and only parts the layers.
    pub x_label: String,
    /// The vertical axis.
    pub y_label: String,
    /// A value that the vertical axis must reach, so that figures can share a scale.
    pub y_reaches: Option<f64>,
    /// What is drawn. Layers with the same label share a colour and a place in the legend.
    pub layers: Vec<Layer>,
}

/// One labelled set of marks.
#[derive(Clone, Debug, PartialEq)]
pub struct Layer {
    /// Its name in the legend.
    pub label: String,
    /// How its points are drawn.
    pub mark: Mark,
    /// Each point's x and y.
    pub points: Vec<(f64, f64)>,
}

/// How points are drawn.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mark {
    /// Joined by straight lines.
    Line,
    /// Joined by a dashed line, for a reference.
    Dashed,
    /// Each value held until the next point.
    Step,
    /// Dots.
    Points,
    /// Bars from zero, of this width and centred on x.
    Bars(f64),
    /// Bars from zero, which stand beside those of the other such layers at each whole x.
    Grouped,
    /// A thin, pale line, for one of many.
    Faint,
    /// Hollow dots, for the parts of an estimate.
    Rings,
    /// A whisker between each two points, for an interval.
    Whiskers,
    /// A row of a square heat map. The whole figure is such layers.
    Cells,
    /// A spoke of a radar chart, with a value and a reference. The whole figure is such layers.
    Spoke,
    /// The name of a row. A figure that starts with such layers draws the others' x across, in the row of their y.
    Row,
}

impl Mark {
    /// What a figure's CSV calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Line => "line",
            Self::Dashed => "dashed",
            Self::Step => "step",
            Self::Points => "point",
            Self::Bars(_) | Self::Grouped => "bar",
            Self::Faint => "faint",
            Self::Rings => "ring",
            Self::Whiskers => "whisker",
            Self::Cells => "cell",
            Self::Spoke => "spoke",
            Self::Row => "row",
        }
    }
}
