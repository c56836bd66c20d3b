//! Estimates with their intervals, in named rows. Each label has a line of its own within a row.

use commonweal_sim::shorten;
use indexmap::IndexSet;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::plot::{Area, CHARACTER_WIDTH, Drawn, GREY, GRID, LINE_HEIGHT, MARGIN, extent, font, tick};
use crate::printable;
use crate::section::{Layer, Mark};

const LANE_HEIGHT: i32 = 20;
const NAME_CHARS: usize = 30;

fn rows(layers: &[Layer]) -> impl Iterator<Item = &Layer> {
    layers.iter().filter(|layer| layer.mark == Mark::Row)
}

fn lanes(layers: &[Layer]) -> IndexSet<&str> {
    let dots = layers.iter().filter(|layer| layer.mark == Mark::Points && !layer.points.is_empty());
    dots.map(|layer| &*layer.label).collect()
}

pub(super) fn height(layers: &[Layer]) -> i32 {
    let row = (LANE_HEIGHT * (lanes(layers).len() as i32 + 1)).max(LINE_HEIGHT);
    row * rows(layers).count() as i32 + LINE_HEIGHT + 2 * MARGIN
}

/// A point's x is its value and its y is its row, from 1 at the top. A dashed layer marks values across all rows.
pub(super) fn draw(area: &Area, layers: &[Layer], colour: &dyn Fn(&str) -> RGBColor) -> Drawn {
    let names: Vec<_> = rows(layers).map(|row| shorten(&printable(&row.label), NAME_CHARS).into_owned()).collect();
    let (lanes, bottom) = (lanes(layers), -(names.len() as f64) - 0.5);
    let marks = || layers.iter().filter(|layer| layer.mark != Mark::Row);
    let (left, right) = extent(marks().flat_map(|layer| &layer.points).map(|(x, _)| *x));
    let room = if right - left > 1e-9 * right.abs().max(1.0) { 0.05 * (right - left) } else { 0.5 };
    let widest = names.iter().map(|name| name.chars().count()).max().unwrap_or(0) as i32;
    let mut chart = ChartBuilder::on(area)
        .margin(MARGIN / 2)
        .margin_left(2 * MARGIN + CHARACTER_WIDTH * widest)
        .margin_right(2 * MARGIN)
        .x_label_area_size(LINE_HEIGHT + MARGIN / 2)
        .build_cartesian_2d(left - room..right + room, bottom..-0.5)?;
    chart
        .configure_mesh()
        .disable_y_mesh()
        .max_light_lines(0)
        .bold_line_style(GRID.stroke_width(2))
        .axis_style(GREY.stroke_width(2))
        .x_labels(5)
        .x_label_formatter(&|x| tick(*x, right - left + 2.0 * room))
        .label_style(font())
        .draw()?;

    let style = ("sans-serif", 28).into_font().color(&super::plot::INK).pos(Pos::new(HPos::Right, VPos::Center));
    let origin = area.get_base_pixel();
    for (row, name) in (1..).map(f64::from).zip(&names) {
        let (x, y) = chart.backend_coord(&(left - room, -row));
        area.draw_text(name, &style, (x - origin.0 - MARGIN / 2, y - origin.1))?;
        let rule = [(left - room, 0.5 - row), (right + room, 0.5 - row)];
        chart.draw_series([PathElement::new(rule, GRID.stroke_width(2))])?;
    }
    for Layer { label, mark, points } in marks() {
        let lane = (lanes.get_index_of(&**label).unwrap_or(0) + 1) as f64 / (lanes.len() + 1) as f64;
        let placed: Vec<_> = points.iter().map(|(x, row)| (*x, 0.5 - row - lane)).collect();
        let colour = colour(label);
        match mark {
            Mark::Whiskers => {
                chart.draw_series(placed.chunks(2).map(|ends| PathElement::new(ends, colour.stroke_width(4))))
            }
            Mark::Dashed => {
                let across = |(x, _): &(f64, f64)| PathElement::new([(*x, bottom), (*x, -0.5)], GREY.stroke_width(2));
                chart.draw_series(placed.iter().map(across))
            }
            _ => chart.draw_series(placed.iter().map(|point| Circle::new(*point, 8, colour.filled()))),
        }?;
    }
    Ok(())
}
