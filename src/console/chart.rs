//! Draws a balance over time as an SVG chart.

use std::error::Error;

use chrono::TimeDelta;
use maud::{Html, html};
use plotters::coord::types::RangedCoordi64;
use plotters::prelude::*;
use poem::http::StatusCode;

use super::error::{PageError, Result};
use super::history::{History, Point};
use super::ui::{self, Detail};
use crate::values::{Calendar, Total};

const LINE_COLOR: RGBColor = RGBColor(15, 118, 110);
const GRID_COLOR: RGBColor = RGBColor(229, 231, 235);
const LABEL_COLOR: RGBColor = RGBColor(107, 111, 118);
/// Balances are rounded to this many significant digits for drawing, which is finer than a screen can show.
const DIGITS_DRAWN: i32 = 6;
const AMOUNT_LABELS_MAX: usize = 6;
/// A longer axis label would leave no room for the chart on a phone, so it is written with an exponent.
const LABEL_CHARACTERS_MAX: usize = 14;

const WIDE: Size = Size { width: 1040, height: 230 };
const NARROW: Size = Size { width: 360, height: 200 };

/// The size of a chart in pixels.
struct Size {
    width: u32,
    height: u32,
}

/// Renders the chart in two sizes, of which the style sheet shows one. Scaling a single SVG down to a phone's width
/// would make its labels too small to read.
pub fn render(history: &History, asset: &str, calendar: &Calendar) -> Result<Html> {
    let points = &history.points;
    let svg =
        |size| draw(points, calendar, size).map_err(|error| PageError::new(StatusCode::INTERNAL_SERVER_ERROR, error));
    let describe = |point: &Point| format!("{} on {}", point.balance, calendar.day_of(point.time));
    let label = format!("The balance went from {} to {}", describe(&points[0]), describe(&points[points.len() - 1]));
    let lowest = points.iter().map(|point| point.balance.clone()).min().unwrap_or_default();
    let highest = points.iter().map(|point| point.balance.clone()).max().unwrap_or_default();
    let has_every_operation = history.daily_after.is_none();
    let lowest_label = if has_every_operation { "Lowest" } else { "Lowest drawn" };
    let highest_label = if has_every_operation { "Highest" } else { "Highest drawn" };
    let extremes =
        [Detail::new(lowest_label, ui::money(lowest, asset)), Detail::new(highest_label, ui::money(highest, asset))];
    Ok(html! {
        div.chart role="img" aria-label=(label) {
            div.for-wide { (Html::from_already_escaped(svg(WIDE)?)) }
            div.for-narrow { (Html::from_already_escaped(svg(NARROW)?)) }
        }
        (ui::description_list(extremes))
    })
}

fn draw(points: &[Point], calendar: &Calendar, size: Size) -> std::result::Result<String, Box<dyn Error>> {
    let local = |point: &Point| calendar.local(point.time).naive_local();
    let start = local(&points[0]);
    let exponent = unit_exponent(points);
    let days_since_start =
        |point: &Point| (local(point) - start).as_seconds_f64() / TimeDelta::days(1).as_seconds_f64();
    let height = |point: &Point| (approximate(&point.balance) / 10_f64.powi(exponent)).round() as i64;

    // A balance stays as it is until the next operation, so the line goes in steps.
    let mut line = vec![(0.0, height(&points[0]))];
    for [before, after] in points.array_windows() {
        line.push((days_since_start(after), height(before)));
        line.push((days_since_start(after), height(after)));
    }
    let days = days_since_start(&points[points.len() - 1]);
    let low = points.iter().map(height).fold(0, i64::min);
    let high = points.iter().map(height).fold(1, i64::max);
    // The axis always includes zero, and has a margin of a tenth beyond the extremes.
    let heights = (low + low / 10)..(high + high / 10);

    let day_label = |&day: &f64| {
        let is_midnight = (day - day.round()).abs() < 1e-6 && day.round() < days;
        let format = if days > 366.0 { "%b %Y" } else { "%-d %b" };
        if is_midnight {
            (start + TimeDelta::days(day.round() as i64)).format(format).to_string()
        } else {
            String::new()
        }
    };
    let amount_label = |&height: &i64| axis_label(height, exponent);
    let labelled_heights = RangedCoordi64::from(heights.clone()).key_points(AMOUNT_LABELS_MAX);
    let label_width = labelled_heights.iter().map(|height| amount_label(height).chars().count()).fold(1, usize::max);

    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, (size.width, size.height)).into_drawing_area();
    let mut chart = ChartBuilder::on(&area)
        .margin_top(8)
        .margin_right(20)
        .x_label_area_size(24)
        .y_label_area_size(7 * label_width as u32 + 16)
        .build_cartesian_2d(0.0..days, heights)?;
    chart
        .configure_mesh()
        .disable_x_mesh()
        .max_light_lines(1)
        .light_line_style(TRANSPARENT)
        .bold_line_style(GRID_COLOR)
        .axis_style(TRANSPARENT)
        .label_style(("inherit", 14).into_font().color(&LABEL_COLOR))
        .x_labels(size.width as usize / 90)
        .x_label_formatter(&day_label)
        .y_labels(AMOUNT_LABELS_MAX)
        .y_label_formatter(&amount_label)
        .draw()?;
    chart.draw_series(AreaSeries::new(line, 0, LINE_COLOR.mix(0.1)).border_style(LINE_COLOR.stroke_width(2)))?;
    area.present()?;
    // Both borrow `svg`.
    drop(chart);
    drop(area);
    Ok(svg)
}

/// Formats the amount that a height stands for. A height has so few digits that converting it through `f64` is exact.
fn axis_label(height: i64, exponent: i32) -> String {
    let amount: f64 = format!("{height}e{exponent}").parse().unwrap_or_default();
    if let Ok(exact) = amount.to_string().parse::<Total>() {
        let label = ui::format_amount(exact, "");
        if label.chars().count() <= LABEL_CHARACTERS_MAX {
            return label;
        }
    }
    format!("{amount:e}")
}

/// Chooses the unit of the vertical axis, as a power of ten. A point's height is its balance as a whole number of these
/// units, and the largest has [`DIGITS_DRAWN`] digits.
fn unit_exponent(points: &[Point]) -> i32 {
    let largest = points.iter().map(|point| approximate(&point.balance).abs()).fold(0.0, f64::max);
    if largest == 0.0 { 0 } else { largest.log10().floor() as i32 + 1 - DIGITS_DRAWN }
}

/// Converts a balance to a float, for drawing only. The amounts that the page prints are exact.
fn approximate(balance: &Total) -> f64 {
    balance.to_string().parse().unwrap_or_default()
}

#[cfg(test)]
#[test]
fn the_axis_is_labelled_exactly_at_any_size() {
    let huge = format!("1{}", "0".repeat(46));
    for (amount, label) in
        [("0", "1"), ("0.3", "0.3"), ("-2100", "−2,000"), ("0.00000003", "0.00000003"), (&huge, "1e46")]
    {
        let point =
            |time: &str, balance: &str| Point { time: time.parse().unwrap(), balance: balance.parse().unwrap() };
        let points = [point("2024-05-06", "0"), point("2024-05-07", amount)];
        let svg = draw(&points, &Calendar::default(), WIDE).unwrap();
        assert!(svg.contains(&format!("{label}\n</text>")), "{amount}: {svg}");
    }
}
