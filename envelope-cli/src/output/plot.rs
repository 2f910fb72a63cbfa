//! One panel for each quantity: its density, its central 95% and its median, as SVG.

use super::table::rounding;
use crate::fit::result::{Fitted, Quantity};
use crate::options::Method;
use envelope_fit::__private::{shortened, significant};
use plotters::coord::Shift;
use plotters::prelude::*;
use std::io::{self, Write};

const PANEL: (u32, u32) = (300, 180);
pub const HEADING_HEIGHT: u32 = 56;
pub const FONT: &str = "sans-serif";
pub const INK: RGBColor = RGBColor(0x2b, 0x5d, 0x94);
/// A density's curve has this many points.
const NODES: usize = 200;
/// The axis reaches past each end of the 95% interval by this share of that end's distance from the median.
const TAIL_MARGIN: f64 = 0.9;
/// The factor in Silverman's rule for the bandwidth.
const SILVERMAN: f64 = 1.06;
/// The width of a normal distribution's central 95%, in standard deviations.
const NORMAL_INTERVAL: f64 = 3.92;

pub type PlotResult = Result<(), DrawingAreaErrorKind<io::Error>>;

pub fn write(fitted: &Fitted, file: &mut dyn Write) -> io::Result<()> {
    let mut svg = String::new();
    draw(fitted, &mut svg).map_err(io::Error::other)?;
    file.write_all(svg.as_bytes())
}

fn draw(fitted: &Fitted, svg: &mut String) -> PlotResult {
    let count = fitted.values.ncols();
    let columns = match count {
        4 => 2,
        ..=9 => count.min(3),
        _ => 4,
    };
    let rows = count.div_ceil(columns);
    let width = PANEL.0 * columns.max(2) as u32;
    let page = SVGBackend::with_string(svg, (width, HEADING_HEIGHT + PANEL.1 * rows as u32))
        .into_drawing_area();
    let key = match fitted.run.method {
        Method::Exact => "Densities of exact draws, with the central 95% and the median",
        _ => "Densities from Markov chains, with the central 95% and the median",
    };
    heading(&page, fitted, key)?;
    let panels = page.margin(HEADING_HEIGHT, 0, 0, 0).split_evenly((rows, columns));
    let draws = fitted.values.as_slice().chunks(fitted.draws);
    for ((panel, quantity), draws) in panels.iter().zip(fitted.quantities()).zip(draws) {
        draw_panel(panel, quantity, draws)?;
    }
    page.present()
}

/// Clears the page, and writes the model and a key at its top.
pub fn heading(page: &DrawingArea<SVGBackend, Shift>, fitted: &Fitted, key: &str) -> PlotResult {
    page.fill(&WHITE)?;
    let title = format!("{} ({}): {}", fitted.family, fitted.link, fitted.formula);
    page.draw_text(
        &shortened(&title, page.dim_in_pixel().0 as usize / 10),
        &(FONT, 20).into(),
        (16, 10),
    )?;
    let warning = "WARNING: the chains have not converged, so these cannot be trusted";
    let key = if fitted.run.shortfall().is_some() { warning } else { key };
    page.draw_text(key, &(FONT, 15).into_font().color(&BLACK.mix(0.65)), (16, 34))
}

fn draw_panel(
    panel: &DrawingArea<SVGBackend, Shift>,
    quantity: &Quantity,
    draws: &[f64],
) -> PlotResult {
    let &Quantity { q025, q50, q975, .. } = quantity;
    let curve = Curve::of(quantity, draws);
    let number = rounding(quantity);
    let interval = format!("{} [{}, {}]", number(q50), number(q025), number(q975));
    panel.draw_text(
        &shortened(&quantity.name, 32),
        &(FONT, 17, FontStyle::Bold).into(),
        (24, 10),
    )?;
    panel.draw_text(&interval, &(FONT, 14).into_font().color(&BLACK.mix(0.65)), (24, 28))?;

    // Long labels need more room each.
    let digits = (q50.abs() / (curve.high - curve.low)).max(1.0).log10() as usize + 3;
    let mut chart = ChartBuilder::on(&panel.margin(46, 6, 24, 24))
        .x_label_area_size(24)
        .build_cartesian_2d(curve.low..curve.high, 0.0..1.02)?;
    let label = |x: &f64| {
        if x.abs() < 1e-9 * (curve.high - curve.low) {
            "0".to_owned()
        } else {
            significant(*x, digits)
        }
    };
    chart
        .configure_mesh()
        .disable_mesh()
        .x_labels(if digits > 5 { 3 } else { 5 })
        .x_label_formatter(&label)
        .label_style((FONT, 14))
        .axis_style(BLACK.mix(0.6))
        .draw()?;
    chart.draw_series(AreaSeries::new(curve.between(q025, q975), 0.0, INK.mix(0.25)))?;
    if (curve.low..curve.high).contains(&0.0) {
        chart.draw_series(DashedLineSeries::new(
            [(0.0, 0.0), (0.0, 1.0)],
            4,
            4,
            BLACK.mix(0.5).into(),
        ))?;
    }
    chart.draw_series(LineSeries::new(
        curve.between(curve.low, curve.high).step_by(3),
        INK.stroke_width(2),
    ))?;
    chart.draw_series(LineSeries::new([(q50, 0.0), (q50, curve.at(q50))], INK.stroke_width(2)))?;
    Ok(())
}

/// A kernel density estimate from binned draws, with a peak of 1.
struct Curve {
    low: f64,
    high: f64,
    heights: Vec<f64>,
}

impl Curve {
    fn of(quantity: &Quantity, draws: &[f64]) -> Curve {
        let &Quantity { sd, q025, q50, q975, .. } = quantity;
        // One draw has no spread, and the axis needs a range that its ticks can resolve.
        let least = (1e-12 * q50.abs()).max(1e-290);
        let low = q025 - (TAIL_MARGIN * (q50 - q025)).max(least);
        let high = q975 + (TAIL_MARGIN * (q975 - q50)).max(least);
        let (smallest, largest) = draws
            .iter()
            .fold((q50, q50), |(smallest, largest), &x| (smallest.min(x), largest.max(x)));
        let bandwidth =
            (SILVERMAN * sd.min((q975 - q025) / NORMAL_INTERVAL) * (draws.len() as f64).powf(-0.2))
                .max(least);
        // The curve stops soon after the draws do, and does not pass 0 if they are all positive.
        let low = low.max(if smallest > 0.0 {
            (smallest - bandwidth).max(0.0)
        } else {
            smallest - bandwidth
        });
        let high = high.min(largest + bandwidth);
        let step = (high - low) / (NODES - 1) as f64;
        let mut counts = [0.0; NODES];
        draws
            .iter()
            .filter(|x| (low..=high).contains(x))
            .for_each(|x| counts[((x - low) / step).round() as usize] += 1.0);
        let kernel = |nodes: usize| (-0.5 * (nodes as f64 * step / bandwidth).powi(2)).exp();
        let height = |at: usize| {
            counts.iter().enumerate().map(|(node, count)| count * kernel(node.abs_diff(at))).sum()
        };
        let heights: Vec<f64> = (0..NODES).map(height).collect();
        let peak = heights.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        Curve { low, high, heights: heights.iter().map(|height| height / peak).collect() }
    }

    fn at(&self, x: f64) -> f64 {
        let position = (x - self.low) / (self.high - self.low) * (NODES - 1) as f64;
        let node = (position as usize).min(NODES - 2);
        self.heights[node]
            + (position - node as f64) * (self.heights[node + 1] - self.heights[node])
    }

    fn between(&self, from: f64, to: f64) -> impl Iterator<Item = (f64, f64)> {
        (0..NODES)
            .map(move |node| from + (to - from) * node as f64 / (NODES - 1) as f64)
            .map(|x| (x, self.at(x)))
    }
}
