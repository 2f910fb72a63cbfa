//! A fit as text for people.

use crate::fit::result::{Fitted, MethodRecord, NutsRecord, Parameter, PriorRecord, Quantity};
use crate::options::Method;
use envelope_fit::__private::{counted, escaped, significant};
use unicode_width::UnicodeWidthStr;

/// Lays out rows of cells in columns. The first `on_left` columns are set flush left, and the rest
/// flush right.
pub fn aligned(rows: &[Vec<String>], on_left: usize) -> String {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.width()).max()
    };
    let widths: Vec<usize> = (0..).map_while(width).collect();
    let padded = |(column, cell): (usize, &String)| {
        let padding = " ".repeat(widths[column] - cell.width());
        if column < on_left { format!("{cell}{padding}") } else { format!("{padding}{cell}") }
    };
    let line =
        |row: &Vec<String>| row.iter().enumerate().map(padded).collect::<Vec<_>>().join("  ");
    rows.iter().map(|row| format!("{}\n", line(row).trim_end())).collect()
}

pub fn table(fitted: &Fitted) -> String {
    let Fitted { formula, family, link, rows_used, rows_dropped, .. } = fitted;
    let quasi = fitted.pearson.filter(|pearson| pearson.scales_likelihood);
    let prefix = if quasi.is_some() { "quasi" } else { "" };
    let formulas = Vec::from_iter(
        [formula].into_iter().chain(&fitted.further_formulas).map(|own| escaped(own)),
    );
    let mut lines = vec![
        format!("{prefix}{family} ({link}): {}", formulas.join("; ")),
        format!("{} used, {rows_dropped} dropped for missing values.", counted(*rows_used, "row")),
    ];
    lines.extend(fitted.notes.iter().cloned());
    lines.push(format!("\n{}", aligned(&rows(fitted), 1)));
    lines.extend(priors(&fitted.prior));
    lines.extend(fitted.parameters.iter().map(|Parameter { name, value, estimated, prior, .. }| match estimated {
        true if let Some(prior) = prior => format!("{name} is sampled along with them, under {prior}."),
        true if let Some(pearson) = quasi => format!(
            "{name} = {}, Pearson's estimate on {} of freedom, divides the log-likelihood; the intervals leave out its uncertainty.",
            significant(*value, 6),
            counted(pearson.degrees_of_freedom, "degree")
        ),
        true => format!(
            "{name} = {}, set to its estimate at the mode; the intervals leave out its uncertainty.",
            significant(*value, 6)
        ),
        false => format!("{name} = {}, as given.", significant(*value, 15)),
    }));
    lines.extend(method(fitted));
    lines.extend(
        super::findings::sections(&fitted.findings)
            .iter()
            .map(|text| format!("\n{}", text.trim_end())),
    );
    lines.join("\n")
}

fn rows(fitted: &Fitted) -> Vec<Vec<String>> {
    let mut heading = vec!["", "mode", "mean", "sd", "2.5%", "50%", "97.5%"];
    if fitted.run.method != Method::Exact {
        heading.extend(["R-hat", "bulk ESS", "tail ESS"]);
    }
    heading.push("prior");
    let row = |(k, quantity): (usize, &Quantity)| {
        let &Quantity { mode, mean, sd, q025, q50, q975, mixing, .. } = quantity;
        let number = rounding(quantity);
        let mut cells = vec![escaped(&quantity.name), mode.map(&number).unwrap_or_default()];
        cells.extend([mean, sd, q025, q50, q975].map(number));
        if let Some(mixing) = mixing {
            cells.extend([
                format!("{:.3}", mixing.rhat),
                format!("{:.0}", mixing.ess_bulk),
                format!("{:.0}", mixing.ess_tail),
            ]);
        }
        cells.extend(
            (k < fitted.coefficients.len()).then(|| fitted.prior.describe(k, &quantity.name)),
        );
        cells
    };
    let heading = heading.into_iter().map(str::to_owned).collect();
    [heading].into_iter().chain(fitted.quantities().enumerate().map(row)).collect()
}

/// Prints a quantity's numbers to three digits of its standard deviation.
pub fn rounding(quantity: &Quantity) -> impl Fn(f64) -> String + use<> {
    let magnitude = |x: f64| x.max(f64::MIN_POSITIVE).log10().floor();
    let size = magnitude(quantity.q025.abs().max(quantity.q975.abs()));
    let last = if quantity.sd > 0.0 { magnitude(quantity.sd).min(size) } else { size } - 2.0;
    move |x| match (-4.0..9.0).contains(&size) && last >= -15.0 {
        // A mode on a kink is 0 to within rounding, and should show no sign.
        true if x.abs() < 0.5 * 10_f64.powf(last.min(0.0)) => {
            format!("{:.*}", (-last).max(0.0) as usize, 0.0)
        }
        true => format!("{x:.*}", (-last).max(0.0) as usize),
        false => format!("{x:.*e}", (magnitude(x.abs()) - last).clamp(2.0, 15.0) as usize),
    }
}

fn priors(prior: &PriorRecord) -> Vec<String> {
    let centring = if prior.centred {
        "; the intercept's holds with the other columns at their means"
    } else {
        ""
    };
    let by_level = prior.centred_by_level.then_some(
        "Each indicator's prior holds with the covariates at their means in each level.",
    );
    let precision = prior.precision.map(|precision| {
        let [shape, rate] = [precision.shape, precision.rate].map(|x| significant(x, 3));
        format!("The dispersion is estimated along with them, under 1/dispersion ~ Gamma({shape}, rate {rate}).")
    });
    let kind = if prior.own.is_empty() { " N(mean, sd)" } else { ", and N is N(mean, sd)" };
    [format!("The coefficients' priors are independent{kind}{centring}.")]
        .into_iter()
        .chain(by_level.map(str::to_owned))
        .chain(precision)
        .collect()
}

fn method(fitted: &Fitted) -> Vec<String> {
    let Fitted { draws, seed, run, .. } = fitted;
    let MethodRecord { method_reason, log_evidence, log_evidence_se, .. } = run;
    let evidence = log_evidence.zip(*log_evidence_se);
    let mut lines = Vec::from_iter(evidence.map(|(log, se)| {
        format!("Log evidence {log:.3} (standard error {}).", significant(se, 1))
    }));
    if let Some(chains) = &run.chains {
        lines.push(format!(
            "{} with seed {seed}, from {} after {} steps of warm-up, on {}; {}.",
            counted(*draws, "draw"),
            counted(chains.chains, "Markov chain"),
            chains.warmup,
            place(&chains.report),
            counted(chains.divergences as usize, "divergence"),
        ));
        lines.push(format!("These draws are not exact. Chains ran because {method_reason}."));
        lines.extend(run.shortfall().map(|shortfall| format!("WARNING: {shortfall}.")));
    } else if let Some(exact) = &run.exact {
        let count = counted(*draws, "exact, independent draw");
        lines.push(format!("{count} with seed {seed}, on {}.", place(&exact.report)));
        let how = match exact.report.method() {
            Some(envelope_rt::Method::Grid) => "from a grid of planes",
            Some(envelope_rt::Method::Rowwise) => "from the row-wise envelope",
            _ => "in closed form",
        };
        lines.push(format!("The draws were made {how}, because {method_reason}."));
    } else if let Some(NutsRecord { plan, events }) = run.nuts {
        lines.push(format!(
            "{draws} draws with seed {seed}, from {} of NUTS after {} steps of warm-up.",
            counted(plan.chains, "chain"),
            plan.warmup
        ));
        lines.push(format!(
            "{}; {} at the deepest tree.",
            counted(events.divergences, "divergence"),
            events.at_max_depth
        ));
    }
    lines
}

fn place(report: &envelope_rt::Report) -> String {
    match report.backend() {
        envelope_rt::Backend::Cpu => format!("the CPU ({})", report.device()),
        _ => escaped(report.device()),
    }
}
