//! A balance over time, as SVG.

use std::error::Error;

use chrono::{Days, NaiveDate};
use ethnum::I256;
use maud::{Markup, PreEscaped, html};
use plotters::prelude::*;
use poem::http::StatusCode;

use super::failure::{Failure, Result};
use super::ui;
use crate::values::Amount;

const INK: RGBColor = RGBColor(15, 118, 110);
const GRID: RGBColor = RGBColor(229, 231, 235);
const LABELS: RGBColor = RGBColor(107, 111, 118);
/// More than a screen can tell apart.
const DIGITS_DRAWN: usize = 6;

/// `points` are in order of date, and at least two. Text shrinks with its drawing, so each screen has its own.
pub fn balances(points: &[(NaiveDate, Amount)]) -> Result<Markup> {
    let drawn = |size| draw(points, size).map_err(|error| Failure::new(StatusCode::INTERNAL_SERVER_ERROR, error));
    let [(start, first), (end, last)] = [points[0], points[points.len() - 1]];
    Ok(html! {
        div.chart role="img" aria-label={ "The balance went from " (first) " on " (start) " to " (last) " on " (end) } {
            div.for-wide { (PreEscaped(drawn((1040, 230))?)) }
            div.for-narrow { (PreEscaped(drawn((360, 200))?)) }
        }
    })
}

fn draw(points: &[(NaiveDate, Amount)], size: (u32, u32)) -> std::result::Result<String, Box<dyn Error>> {
    let (start, unit) = (points[0].0, unit(points)?);
    let in_units =
        |&(day, amount): &(NaiveDate, Amount)| ((day - start).num_days(), (raw(amount) / raw(unit)).as_i64());
    let line: Vec<_> = points.iter().map(in_units).collect();
    let (low, high) = line.iter().fold((0, 1), |(low, high), &(_, height)| (height.min(low), height.max(high)));
    let days = line[line.len() - 1].0;

    let day_label = |&day: &i64| {
        (start + Days::new(day.unsigned_abs())).format(if days > 365 { "%b %Y" } else { "%-d %b" }).to_string()
    };
    let amount_label =
        |&height: &i64| unit.fraction(height, 1).map(|amount| ui::figure(amount, "")).unwrap_or_default();
    // The labels are round numbers, of one or two significant digits.
    let label_width = amount_label(&(high.max(-low) / 10_000 * 10_000)).len();

    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, size).into_drawing_area();
    let mut chart = ChartBuilder::on(&area)
        .margin_top(8)
        .margin_right(20)
        .x_label_area_size(24)
        .y_label_area_size(7 * label_width.clamp(4, 24) as u32 + 16)
        .build_cartesian_2d(0..days, low + low / 10..high + high / 10)?;
    chart
        .configure_mesh()
        .disable_x_mesh()
        .max_light_lines(1)
        .light_line_style(TRANSPARENT)
        .bold_line_style(GRID)
        .axis_style(TRANSPARENT)
        .label_style(("inherit", 14).into_font().color(&LABELS))
        .x_labels(size.0 as usize / 90)
        .x_label_formatter(&day_label)
        .y_labels(6)
        .y_label_formatter(&amount_label)
        .draw()?;
    chart.draw_series(AreaSeries::new(line, 0, INK.mix(0.1)).border_style(INK.stroke_width(2)))?;
    area.present()?;
    drop((chart, area));
    Ok(svg)
}

/// The power of ten in which the amounts are whole numbers of a few digits, so that the axis is labelled exactly.
fn unit(points: &[(NaiveDate, Amount)]) -> std::result::Result<Amount, Box<dyn Error>> {
    let one: Amount = "1".parse()?;
    let largest = points.iter().map(|(_, amount)| amount.abs()).max().filter(|&largest| largest > Amount::ZERO);
    let Some(largest) = largest else { return Ok(one) };
    let digits = |amount| raw(amount).to_string().len();
    let zeros = digits(largest).saturating_sub(DIGITS_DRAWN);
    let text = match zeros.checked_sub(digits(one) - 1) {
        Some(zeros) => format!("1{}", "0".repeat(zeros)),
        None => format!("0.{}1", "0".repeat(digits(one) - 2 - zeros)),
    };
    Ok(text.parse()?)
}

fn raw(amount: Amount) -> I256 {
    I256::from_be_bytes(amount.to_be_bytes())
}

#[cfg(test)]
#[test]
fn the_axis_is_labelled_exactly_at_any_size() {
    let huge = format!("1{}", "0".repeat(44));
    for (amount, label) in
        [("0", "1"), ("0.3", "0.3"), ("-2100", "−2,000"), ("0.00000003", "0.00000003"), (&huge, ",000")]
    {
        let points = [(NaiveDate::MIN, Amount::ZERO), (NaiveDate::MIN + Days::new(1), amount.parse().unwrap())];
        let svg = draw(&points, (1040, 230)).unwrap();
        assert!(svg.contains(&format!("{label}\n</text>")), "{amount}: {svg}");
    }
}
