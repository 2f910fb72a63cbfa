//! The real data beside their replicates, and two views of the quantile residuals, as SVG.

use super::plot::{FONT, HEADING_HEIGHT, INK, PlotResult, heading};
use crate::fit::findings::CheckRecord;
use crate::fit::result::Fitted;
use envelope_fit::__private::{shortened, significant};
use envelope_rt::nmath::qnorm5;
use plotters::coord::Shift;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use std::io::{self, Write};
use std::ops::Range;

const PANEL: (u32, u32) = (400, 380);
const ACCENT: RGBColor = RGBColor(0xc2, 0x4e, 0x00);
/// A panel shows about this many of the residuals, and this many more from each end.
const MOST_POINTS: usize = 1500;
const END_POINTS: usize = 50;
/// The residuals' quartiles are drawn for at most this many groups, each of at least so many.
const MOST_GROUPS: usize = 10;
const LEAST_GROUP: usize = 25;
/// The upper quartile of the standard normal distribution.
const QUARTILE: f64 = 0.6745;

type Panel<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Chart<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;

pub fn write(fitted: &Fitted, file: &mut dyn Write) -> io::Result<()> {
    let mut svg = String::new();
    if let Some(check) = &fitted.findings.check {
        draw(fitted, check, &mut svg).map_err(io::Error::other)?;
    }
    file.write_all(svg.as_bytes())
}

fn draw(fitted: &Fitted, check: &CheckRecord, svg: &mut String) -> PlotResult {
    let page =
        SVGBackend::with_string(svg, (3 * PANEL.0, HEADING_HEIGHT + PANEL.1)).into_drawing_area();
    let completed =
        if check.censored > 0 { "; censored responses are completed from the model" } else { "" };
    heading(
        &page,
        fitted,
        &format!("A check against {} replicated data sets{completed}", check.replicates),
    )?;
    let panels = page.margin(HEADING_HEIGHT, 0, 0, 0).split_evenly((1, 3));
    histogram(&panels[0], check)?;
    let reach = check.residuals.iter().fold(3.0, |reach, own| own.abs().max(reach)) + 0.2;
    normal_quantiles(&panels[1], &check.residuals, reach)?;
    by_predictor(&panels[2], check, reach)?;
    page.present()
}

/// Starts a panel, from its title, its key, and the titles of its axes.
fn chart<'a, 'b>(
    panel: &'a Panel<'b>,
    [title, key, across, up]: [&str; 4],
    [x, y]: [Range<f64>; 2],
    label: &dyn Fn(&f64) -> String,
) -> Result<Chart<'a, 'b>, DrawingAreaErrorKind<io::Error>> {
    panel.draw_text(title, &(FONT, 17, FontStyle::Bold).into(), (24, 10))?;
    panel.draw_text(key, &(FONT, 14).into_font().color(&BLACK.mix(0.65)), (24, 28))?;
    let mut chart = ChartBuilder::on(panel)
        .margin(12)
        .margin_top(52)
        .margin_right(20)
        .x_label_area_size(40)
        .y_label_area_size(52)
        .build_cartesian_2d(x, y)?;
    chart
        .configure_mesh()
        .disable_mesh()
        .x_labels(7)
        .y_labels(7)
        .x_label_formatter(label)
        .y_label_formatter(&plain)
        .x_desc(across)
        .y_desc(up)
        .label_style((FONT, 14))
        .axis_style(BLACK.mix(0.6))
        .draw()?;
    Ok(chart)
}

fn plain(x: &f64) -> String {
    if x.abs() < 1e-9 { "0".to_owned() } else { significant(*x, 4) }
}

fn histogram(panel: &Panel, check: &CheckRecord) -> PlotResult {
    let CheckRecord { bins, levels, .. } = check;
    let from = bins[0].from;
    // The axis needs a range that its ticks can resolve.
    let to = bins[bins.len() - 1].to.max(from + 1e-12 * from.abs()).max(from + 1e-290);
    let top = bins.iter().fold(0.01, |top, bin| bin.share.observed.max(bin.share.q975).max(top));
    let are_counts = bins[0].to - from == 1.0 && from.abs().fract() == 0.5;
    let digits = (from.abs() / (to - from)).max(1.0).log10() as usize + 3;
    let label = |x: &f64| match levels.get((x - 1.0).round() as usize) {
        _ if are_counts && (x - x.round()).abs() > 1e-6 => String::new(),
        Some(level) => shortened(level, 56 / levels.len().min(7)),
        None if x.abs() < 1e-9 * (to - from) => "0".to_owned(),
        None => significant(*x, digits),
    };
    let texts = [
        "The response",
        "Bars: real. Lines: the replicates' central 95%.",
        if levels.is_empty() { "response; the outer bars hold all beyond" } else { "level" },
        "share of the observations",
    ];
    let mut chart = chart(panel, texts, [from..to, 0.0..1.05 * top], &label)?;
    for bin in bins {
        let gap = 0.06 * (bin.to - bin.from);
        let middle = 0.5 * (bin.from + bin.to);
        let share = bin.share;
        let colour = if (share.q025..=share.q975).contains(&share.observed) { INK } else { ACCENT };
        chart.draw_series([Rectangle::new(
            [(bin.from + gap, 0.0), (bin.to - gap, share.observed)],
            INK.mix(0.25).filled(),
        )])?;
        chart.draw_series(LineSeries::new(
            [(middle, share.q025), (middle, share.q975)],
            colour.stroke_width(2),
        ))?;
        chart.draw_series([Circle::new((middle, share.q50), 3, colour.filled())])?;
    }
    Ok(())
}

fn normal_quantiles(panel: &Panel, residuals: &[f64], reach: f64) -> PlotResult {
    let mut sorted = residuals.to_vec();
    sorted.sort_by(f64::total_cmp);
    let count = sorted.len();
    let expected = |rank: usize| qnorm5((rank as f64 + 0.5) / count as f64, 0.0, 1.0, true, false);
    let reach = reach.max(0.2 - expected(0));
    let texts = [
        "Quantile residuals",
        "They follow the line if the model holds.",
        "normal quantile",
        "residual",
    ];
    let mut chart = chart(panel, texts, [-reach..reach, -reach..reach], &plain)?;
    chart.draw_series(LineSeries::new([(-reach, -reach), (reach, reach)], BLACK.mix(0.5)))?;
    let is_shown = |rank: &usize| {
        rank.is_multiple_of(count.div_ceil(MOST_POINTS))
            || *rank.min(&(count - 1 - rank)) < END_POINTS
    };
    let points = (0..count)
        .filter(is_shown)
        .map(|rank| Circle::new((expected(rank), sorted[rank]), 2, INK.mix(0.6).filled()));
    chart.draw_series(points).map(drop)
}

fn by_predictor(panel: &Panel, check: &CheckRecord, reach: f64) -> PlotResult {
    let count = check.residuals.len();
    let mut order = Vec::from_iter(0..count);
    order.sort_by(|&a, &b| check.predictors[a].total_cmp(&check.predictors[b]));
    let mut residuals = Vec::from_iter(order.into_iter().map(|index| check.residuals[index]));
    let texts = [
        "Residuals along the fit",
        "Their quartiles follow the dashes if the model holds.",
        "rank of the linear predictor",
        "residual",
    ];
    let mut chart = chart(panel, texts, [0.0..1.0, -reach..reach], &plain)?;
    let place = |rank: f64| (rank + 0.5) / count as f64;
    let points = residuals.iter().enumerate().step_by(count.div_ceil(MOST_POINTS));
    chart.draw_series(points.map(|(rank, &residual)| {
        Circle::new((place(rank as f64), residual), 2, INK.mix(0.35).filled())
    }))?;

    let groups = (count / LEAST_GROUP).clamp(1, MOST_GROUPS);
    let ranks = |group: usize| group * count / groups..(group + 1) * count / groups;
    (0..groups).for_each(|group| residuals[ranks(group)].sort_by(f64::total_cmp));
    for (share, height) in [(0.25, -QUARTILE), (0.5, 0.0), (0.75, QUARTILE)] {
        chart.draw_series(DashedLineSeries::new(
            [(0.0, height), (1.0, height)],
            4,
            4,
            BLACK.mix(0.6).into(),
        ))?;
        let quartile = |ranks: Range<usize>| {
            (
                place(0.5 * (ranks.start + ranks.end - 1) as f64),
                residuals[ranks.start + (share * ranks.len() as f64) as usize],
            )
        };
        chart.draw_series(
            LineSeries::new((0..groups).map(ranks).map(quartile), ACCENT.filled().stroke_width(2))
                .point_size(2),
        )?;
    }
    Ok(())
}
