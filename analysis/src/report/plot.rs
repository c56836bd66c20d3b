//! A figure as SVG, drawn by plotters.

use std::error::Error;
use std::ops::Range;

use commonweal_sim::shorten;
use indexmap::IndexSet;
use plotters::coord::Shift;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;

use super::{forest, shapes};
use crate::printable;
use crate::section::{Figure, Layer, Mark};

// Plotters rounds to whole units, so a figure is drawn at twice the size at which it is shown.
const WIDTH: i32 = 960;
const PLOT_HEIGHT: i32 = 520;
const TEXT: i32 = 32;
pub(super) const LINE_HEIGHT: i32 = 40;
pub(super) const MARGIN: i32 = 24;
/// No font is loaded, so text is laid out by a generous mean width.
pub(super) const CHARACTER_WIDTH: i32 = 14;
const SWATCH_WIDTH: i32 = 52;
const Y_TICKS: usize = 7;
const LEGEND_ENTRIES: usize = 24;
/// More than a line can show across the plot.
const POINTS_IN_A_LINE: usize = 1000;

pub(super) const INK: RGBColor = RGBColor(35, 42, 50);
pub(super) const GREY: RGBColor = RGBColor(120, 128, 136);
pub(super) const GRID: RGBColor = RGBColor(230, 233, 236);
/// The first six are Okabe and Ito's, which stay apart under colour blindness.
pub(super) const COLOURS: [RGBColor; 12] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(91, 58, 150),
    RGBColor(60, 60, 60),
    RGBColor(140, 86, 60),
    RGBColor(150, 160, 30),
    RGBColor(170, 20, 70),
    RGBColor(150, 150, 150),
];

pub(super) type Drawn = Result<(), Box<dyn Error>>;
pub(super) type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Chart<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;

pub(super) fn svg(figure: &Figure) -> String {
    let finite = |layer: &Layer| {
        let points = layer.points.iter().copied().filter(|(x, y)| x.is_finite() && y.is_finite());
        Layer { label: layer.label.clone(), mark: layer.mark, points: points.collect() }
    };
    let layers: Vec<_> = figure.layers.iter().map(finite).collect();
    let labels: IndexSet<_> = layers.iter().filter(|layer| is_keyed(layer)).map(|layer| &*layer.label).collect();
    let colour = |label: &str| labels.get_index_of(label).map_or(GREY, |place| COLOURS[place % COLOURS.len()]);
    let shape = layers.first().map(|layer| layer.mark);
    let (plot_height, keyed) = match shape {
        Some(Mark::Cells | Mark::Spoke) => (WIDTH - 4 * MARGIN, &[][..]),
        Some(Mark::Row) => (forest::height(&layers), &layers[..]),
        _ => (PLOT_HEIGHT, &layers[..]),
    };
    let (title, legend) = (wrap(&printable(&figure.title)), lay_out_legend(keyed));
    let top = MARGIN + LINE_HEIGHT * title.len() as i32;
    let height = top + plot_height + legend.last().map_or(0, |entry| entry.at.1 + LINE_HEIGHT) + MARGIN / 2;

    let mut svg = String::new();
    let draw = |root: Area| -> Drawn {
        root.fill(&WHITE)?;
        let bold = ("sans-serif", TEXT + 2, FontStyle::Bold).into_font().color(&INK);
        for (row, line) in (0..).zip(&title) {
            root.draw_text(line, &bold, (MARGIN, MARGIN + row * LINE_HEIGHT))?;
        }
        let (plot, below) = root.margin(top, 0, 0, 0).split_vertically(plot_height);
        match shape {
            Some(Mark::Cells) => shapes::draw_heat_map(&plot, &layers),
            Some(Mark::Spoke) => shapes::draw_radar(&plot, &layers),
            Some(Mark::Row) => forest::draw(&plot, &layers, &colour),
            _ => draw_plot(&plot, figure, &layers, &colour),
        }?;
        legend.iter().try_for_each(|entry| entry.draw(&below, colour(&entry.layer.label)))?;
        Ok(root.present()?)
    };
    draw(SVGBackend::with_string(&mut svg, (WIDTH as u32, height as u32)).into_drawing_area())
        .expect("drawing into a string cannot fail");
    svg
}

fn is_keyed(layer: &Layer) -> bool {
    !layer.label.is_empty() && layer.mark != Mark::Row
}

pub(super) fn font() -> TextStyle<'static> {
    ("sans-serif", TEXT).into_font().color(&INK)
}

fn draw_plot(area: &Area, figure: &Figure, layers: &[Layer], colour: &dyn Fn(&str) -> RGBColor) -> Drawn {
    let (xs, ys) = ranges(figure, layers);
    let are_whole = layers.iter().flat_map(|layer| &layer.points).all(|(x, _)| x.fract() == 0.0);
    let (width, height) = (xs.end - xs.start, ys.end - ys.start);
    let y_ticks = RangedCoordf64::from(ys.clone()).key_points(Y_TICKS);
    let widest_tick = y_ticks.iter().map(|y| tick(*y, height).len()).fold(3, usize::max);
    let mut chart = ChartBuilder::on(area)
        .margin(MARGIN / 2)
        .margin_right(2 * MARGIN)
        .x_label_area_size(if figure.x_label.is_empty() { MARGIN / 2 } else { 2 * LINE_HEIGHT })
        .y_label_area_size(LINE_HEIGHT + MARGIN + CHARACTER_WIDTH * widest_tick as i32)
        .build_cartesian_2d(xs, ys)?;
    chart
        .configure_mesh()
        .disable_x_mesh()
        .max_light_lines(0)
        .bold_line_style(GRID.stroke_width(2))
        .axis_style(GREY.stroke_width(2))
        .x_labels(if figure.x_label.is_empty() {
            0
        } else if are_whole {
            (width as usize + 1).min(8)
        } else {
            8
        })
        .y_labels(Y_TICKS)
        .x_label_formatter(&|x| if are_whole && x.fract() != 0.0 { String::new() } else { tick(*x, width) })
        .y_label_formatter(&|y| tick(*y, height))
        .label_style(font())
        .x_desc(shorten(&printable(&figure.x_label), 56))
        .y_desc(shorten(&printable(&figure.y_label), 34))
        .draw()?;

    let grouped = layers.iter().filter(|layer| layer.mark == Mark::Grouped).count() as f64;
    let (mut bars_drawn, bar_width) = (0.0, 0.84 / grouped);
    let mut steps_left = layers.iter().filter(|layer| layer.mark == Mark::Step).count() as u32;
    let mut back_to_front: Vec<_> = layers.iter().collect();
    back_to_front.sort_by_key(|layer| (layer.mark != Mark::Faint, layer.mark == Mark::Dashed));
    for layer in back_to_front {
        let colour = colour(&layer.label);
        match layer.mark {
            Mark::Bars(width) => draw_bars(&mut chart, layer, -width / 2.0..width / 2.0, colour.mix(0.55))?,
            Mark::Grouped => {
                let left = (bars_drawn - grouped / 2.0) * bar_width;
                draw_bars(&mut chart, layer, left..left + bar_width, colour.into())?;
                bars_drawn += 1.0;
            }
            Mark::Step if layer.points.len() > 1 => {
                // Curves often run together, so each is narrower than the one beneath it.
                steps_left -= 1;
                let line = thinned(&layer.points);
                let corners = line.windows(2).flat_map(|pair| [pair[0], (pair[1].0, pair[0].1), pair[1]]);
                chart.draw_series(LineSeries::new(
                    corners,
                    colour.stroke_width(4 + (4 * steps_left).min(8 + steps_left)),
                ))?;
            }
            _ => draw_marks(&mut chart, layer, colour)?,
        }
    }
    Ok(())
}

fn draw_bars(chart: &mut Chart, layer: &Layer, sides: Range<f64>, colour: RGBAColor) -> Drawn {
    let bar = |(x, y): &(f64, f64)| Rectangle::new([(x + sides.start, *y), (x + sides.end, 0.0)], colour.filled());
    Ok(chart.draw_series(layer.points.iter().map(bar)).map(drop)?)
}

fn draw_marks(chart: &mut Chart, Layer { mark, points, .. }: &Layer, colour: RGBColor) -> Drawn {
    let dots = |size: i32, style: ShapeStyle| points.iter().map(move |point| Circle::new(*point, size, style));
    let (line, bold, pale) = (thinned(points), colour.stroke_width(5), colour.mix(0.2).stroke_width(2));
    match mark {
        _ if points.is_empty() => return Ok(()),
        Mark::Rings => chart.draw_series(dots(13, colour.stroke_width(2))),
        Mark::Whiskers => {
            chart.draw_series(points.chunks(2).map(|ends| PathElement::new(ends, colour.stroke_width(4))))
        }
        Mark::Faint if points.len() == 1 => chart.draw_series(dots(5, pale.filled())),
        Mark::Faint => chart.draw_series(LineSeries::new(line, pale)),
        Mark::Line if points.len() > 1 => chart.draw_series(LineSeries::new(line, bold)),
        Mark::Dashed if points.len() > 1 => {
            chart.draw_series(DashedLineSeries::new(line, 14, 10, colour.stroke_width(4)))
        }
        _ if points.len() > 50 => chart.draw_series(dots(4, colour.mix(0.6).filled())),
        _ => chart.draw_series(dots(9, colour.filled())),
    }?;
    Ok(())
}

fn thinned(points: &[(f64, f64)]) -> Vec<(f64, f64)> {
    let stride = points.len().div_ceil(POINTS_IN_A_LINE).max(1);
    let last = points.last().filter(|_| !(points.len() - 1).is_multiple_of(stride));
    points.iter().step_by(stride).chain(last).copied().collect()
}

fn ranges(figure: &Figure, layers: &[Layer]) -> (Range<f64>, Range<f64>) {
    let reach = |layer: &Layer| match layer.mark {
        Mark::Bars(width) => width / 2.0,
        Mark::Grouped => 0.5,
        _ if figure.x_label.is_empty() => 0.5,
        _ => 0.0,
    };
    let xs =
        layers.iter().flat_map(|layer| layer.points.iter().flat_map(|(x, _)| [x - reach(layer), x + reach(layer)]));
    let (left, right) = extent(xs);
    let (mut bottom, mut top) =
        extent(layers.iter().flat_map(|layer| &layer.points).map(|(_, y)| *y).chain(figure.y_reaches));
    // Lengths are read from zero. So is anything else that comes near it, or that has no scale of its own.
    let has_lengths = layers.iter().any(|layer| matches!(layer.mark, Mark::Bars(_) | Mark::Grouped | Mark::Step));
    if has_lengths || top - bottom <= 1e-9 * top.abs() || (0.0..0.6 * top).contains(&bottom) {
        (bottom, top) = (bottom.min(0.0), top.max(0.0));
    }
    let x_room = if left < right { 0.02 * (right - left) } else { 0.6 };
    let y_room = if bottom < top { 0.05 * (top - bottom) } else { 1.0 };
    (left - x_room..right + x_room, bottom - y_room..top + y_room)
}

pub(super) fn extent(values: impl Iterator<Item = f64>) -> (f64, f64) {
    values
        .map(|value| (value, value))
        .reduce(|(min, max), (value, _)| (min.min(value), max.max(value)))
        .unwrap_or_default()
}

/// A tick on an axis of this `length`, with no more decimals than it needs.
pub(super) fn tick(value: f64, length: f64) -> String {
    let scale = 10f64.powi(2 - length.log10().floor() as i32);
    // Adding zero turns -0 into 0.
    let rounded = if scale >= 1.0 { (value * scale).round() / scale } else { value.round() } + 0.0;
    if rounded.abs() >= 1e7 { format!("{rounded:.1e}") } else { rounded.to_string() }
}

fn wrap(title: &str) -> Vec<String> {
    let room = ((WIDTH - 2 * MARGIN) / (CHARACTER_WIDTH + 2)) as usize;
    let mut lines: Vec<String> = Vec::new();
    for word in shorten(title, 3 * room).split(' ') {
        match lines.last_mut().filter(|line| line.chars().count() + word.chars().count() < room) {
            Some(line) => *line += &format!(" {word}"),
            None => lines.push(shorten(word, room).into()),
        }
    }
    lines
}

struct LegendEntry<'a> {
    layer: &'a Layer,
    text: String,
    at: (i32, i32),
}

/// The legend flows below the plot, where it can hide no data.
fn lay_out_legend(layers: &[Layer]) -> Vec<LegendEntry<'_>> {
    let (mut entries, mut next) = (Vec::<LegendEntry>::new(), (MARGIN, 0));
    for layer in layers.iter().filter(|layer| is_keyed(layer) && !layer.points.is_empty()) {
        if entries.len() < LEGEND_ENTRIES && entries.iter().all(|entry| entry.layer.label != layer.label) {
            let text = shorten(&printable(&layer.label), 60).into_owned();
            let width = SWATCH_WIDTH + CHARACTER_WIDTH * text.chars().count() as i32 + MARGIN;
            let at = if next.0 > MARGIN && next.0 + width > WIDTH { (MARGIN, next.1 + LINE_HEIGHT) } else { next };
            next = (at.0 + width, at.1);
            entries.push(LegendEntry { layer, text, at });
        }
    }
    entries
}

impl LegendEntry<'_> {
    fn draw(&self, area: &Area, colour: RGBColor) -> Drawn {
        let (x, y) = (self.at.0, self.at.1 + TEXT / 2 - 4);
        let stroke = |from, to| area.draw(&PathElement::new([(x + from, y), (x + to, y)], colour.stroke_width(5)));
        let block = |style: ShapeStyle| area.draw(&Rectangle::new([(x + 16, y - 11), (x + 40, y + 11)], style));
        match self.layer.mark {
            Mark::Bars(_) => block(colour.mix(0.55).filled()),
            Mark::Grouped | Mark::Cells => block(colour.filled()),
            Mark::Points | Mark::Rings => area.draw(&Circle::new((x + 28, y), 9, colour.filled())),
            Mark::Dashed => stroke(0, 15).and(stroke(25, 40)),
            Mark::Line | Mark::Step | Mark::Faint | Mark::Whiskers | Mark::Spoke | Mark::Row => stroke(0, 40),
        }?;
        Ok(area.draw_text(&self.text, &font(), (x + SWATCH_WIDTH, self.at.1))?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_points_can_be_drawn_with_any_mark() {
        use Mark::*;
        let odd = [vec![], vec![(0.0, 0.0)], vec![(1.0, f64::NAN), (2.0, -3.0)], vec![(1e12, 1e-12), (2e12, 3e-12)]];
        for mark in [Line, Dashed, Step, Points, Bars(1.0), Grouped, Faint, Rings, Whiskers, Cells, Spoke, Row] {
            for points in &odd {
                let layers = vec![Layer { label: "a<b>\u{1}".into(), mark, points: points.clone() }];
                let svg = svg(&Figure { x_label: "x".into(), title: "<script>".into(), layers, ..Figure::default() });
                assert!(svg.contains("&lt;script&gt;") && !svg.contains(['\u{1}']) && !svg.contains("<b>"), "{svg}");
            }
        }
    }

    #[test]
    fn a_long_line_is_thinned_and_keeps_its_ends() {
        let points: Vec<_> = (0..100_000).map(|x| (f64::from(x), 1.0)).collect();
        let line = thinned(&points);
        assert_eq!((line.len(), line[0].0, line[1000].0), (1001, 0.0, 99_999.0));
    }
}
