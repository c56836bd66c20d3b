//! The plots that have no axes: a heat map and a radar chart. Both show values from -1 to 1.

use std::f64::consts::TAU;

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::plot::{Area, COLOURS, Drawn, GREY, GRID, INK};
use crate::printable;
use crate::section::Layer;

/// The room for the names of rows and columns.
const NAMES: i32 = 130;

fn text(size: i32, across: HPos) -> TextStyle<'static> {
    ("sans-serif", size).into_font().color(&INK).pos(Pos::new(across, VPos::Center))
}

pub(super) fn draw_heat_map(area: &Area, rows: &[Layer]) -> Drawn {
    let side = (area.dim_in_pixel().1 as i32 - NAMES) / rows.len() as i32;
    let (font, left) = (text((side + 4).min(20), HPos::Right), NAMES + 30);
    let upright = text((side + 4).min(20), HPos::Left).transform(FontTransform::Rotate90);
    for (place, row) in (0..).zip(rows) {
        let (name, middle) = (printable(&row.label), place * side + side / 2);
        area.draw_text(&name, &font, (left - 6, middle))?;
        area.draw_text(&name, &upright, (left + middle, side * rows.len() as i32 + 6))?;
        for (column, (_, value)) in (0..).zip(&row.points) {
            let (x, y) = (left + column * side, place * side);
            let colour = COLOURS[usize::from(*value < 0.0)].mix((value.abs().min(1.0) * 100.0).round() / 100.0);
            area.draw(&Rectangle::new([(x, y), (x + side, y + side)], colour.filled()))?;
        }
    }
    Ok(())
}

pub(super) fn draw_radar(area: &Area, spokes: &[Layer]) -> Drawn {
    let (width, height) = area.dim_in_pixel();
    let at = |spoke: usize, value: f64| {
        let (sine, cosine) = (TAU * spoke as f64 / spokes.len() as f64).sin_cos();
        let reach = (value + 1.0) * 0.16 * f64::from(height);
        ((f64::from(width) / 2.0 + reach * sine) as i32, (f64::from(height) / 2.0 - reach * cosine) as i32)
    };
    let ring = |value: &dyn Fn(&Layer) -> f64, style: ShapeStyle| {
        let corners = spokes.iter().enumerate().cycle().take(spokes.len() + 1);
        area.draw(&PathElement::new(Vec::from_iter(corners.map(|(place, spoke)| at(place, value(spoke)))), style))
    };
    [-0.5, 0.0, 0.5, 1.0].into_iter().try_for_each(|level| ring(&|_| level, GRID.stroke_width(2)))?;
    for (place, spoke) in spokes.iter().enumerate() {
        area.draw(&PathElement::new([at(place, -1.0), at(place, 1.0)], GRID.stroke_width(2)))?;
        area.draw_text(&printable(&spoke.label), &text(28, HPos::Center), at(place, 1.45))?;
    }
    for (series, colour) in [(1, GREY), (0, COLOURS[0])] {
        ring(
            &|spoke| spoke.points.get(series).map_or(-1.0, |(_, value)| value.clamp(-1.0, 1.0)),
            colour.stroke_width(5),
        )?;
    }
    Ok(())
}
