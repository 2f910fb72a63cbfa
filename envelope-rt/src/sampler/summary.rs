//! Means, standard deviations and quantiles of draws, and their table.

use super::chains::Mixing;
use crate::Error;
use crate::error::require_finite;
use crate::threads::in_parallel;
use nalgebra::DMatrix;

/// The draws of one quantity, summarised. Quantiles interpolate as R's default does.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Summary {
    /// The mean.
    pub mean: f64,
    /// The Monte Carlo standard error of the mean.
    pub mean_se: f64,
    /// The standard deviation, or 0 for a single draw.
    pub sd: f64,
    /// The 2.5% quantile.
    pub q025: f64,
    /// The median.
    pub q50: f64,
    /// The 97.5% quantile.
    pub q975: f64,
}

impl Summary {
    /// Summarises any quantity, such as a function of a posterior's draws. [`mean_se`](Self::mean_se) takes
    /// them to be independent.
    ///
    /// # Errors
    ///
    /// Returns an error if there are no draws, or one is not finite.
    pub fn of(draws: &[f64]) -> Result<Summary, Error> {
        if draws.is_empty() {
            return Err(Error::invalid("draws", "is empty"));
        }
        require_finite("draws", draws, draws.len()).map(|()| Summary::of_checked(draws))
    }

    pub(super) fn of_checked(draws: &[f64]) -> Summary {
        let count = draws.len() as f64;
        let origin = draws[0];
        // Draws are measured from the first one, in units of the furthest, so that no sum cancels or
        // overflows.
        let unit = draws.iter().fold(f64::MIN_POSITIVE, |unit, x| unit.max((x - origin).abs()));
        let scaled = || draws.iter().map(|x| (x - origin) / unit);
        let mean = scaled().sum::<f64>() / count;
        let squares: f64 = scaled().map(|x| (x - mean) * (x - mean)).sum();
        let sd = unit * (squares / (count - 1.0).max(1.0)).sqrt();
        let mut draws = draws.to_vec();
        let [q025, q50, q975] = [0.025, 0.5, 0.975].map(|share| {
            let position = share * (count - 1.0);
            let (_, &mut low, above) =
                draws.select_nth_unstable_by(position as usize, f64::total_cmp);
            let high = above.iter().copied().reduce(f64::min).unwrap_or(low);
            low + position.fract() * (high - low)
        });
        Summary { mean: origin + unit * mean, mean_se: sd / count.sqrt(), sd, q025, q50, q975 }
    }

    /// Formats the numbers for a table, to three digits of the standard deviation.
    fn cells(&self) -> [String; 5] {
        let numbers = [self.mean, self.sd, self.q025, self.q50, self.q975];
        let size =
            numbers.iter().fold(f64::MIN_POSITIVE, |size, x| size.max(x.abs())).log10().floor();
        let last = if self.sd > 0.0 { self.sd.log10().floor() } else { size } - 2.0;
        numbers.map(|x| match (-5.0..9.0).contains(&size) {
            true => format!("{x:.*}", (-last).clamp(0.0, 15.0) as usize),
            false => format!("{x:.*e}", (size - last).clamp(2.0, 15.0) as usize),
        })
    }
}

pub fn of_columns(draws: &DMatrix<f64>) -> Vec<Summary> {
    in_parallel(draws.as_slice().chunks(draws.nrows()), Summary::of_checked)
}

/// `mixing` is empty, or has one entry for each row.
pub fn table(rows: impl Iterator<Item = (String, Summary)>, mixing: &[Mixing]) -> String {
    let titles =
        ["mean", "sd", "2.5%", "50%", "97.5%", "R-hat", "bulk ESS", "tail ESS"].map(str::to_owned);
    let header = (String::new(), titles[..if mixing.is_empty() { 5 } else { 8 }].to_vec());
    let diagnostics = |row: usize| {
        let cells = |own: &Mixing| {
            [
                format!("{:.3}", own.rhat),
                format!("{:.0}", own.ess_bulk),
                format!("{:.0}", own.ess_tail),
            ]
        };
        mixing.get(row).into_iter().flat_map(cells)
    };
    // Control characters are escaped, so that a name stays on its line and cannot send commands to a
    // terminal.
    let plain =
        |c: char| if c.is_control() { c.escape_default().collect() } else { String::from(c) };
    let rows = rows.enumerate().map(|(row, (name, summary))| {
        (
            name.chars().map(plain).collect(),
            summary.cells().into_iter().chain(diagnostics(row)).collect(),
        )
    });
    let lines: Vec<(String, _)> = [header].into_iter().chain(rows).collect();
    let name_width = lines.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
    let width = 2 + lines.iter().flat_map(|(_, cells)| cells).map(String::len).max().unwrap_or(0);
    let line = |(name, cells): &(String, Vec<String>)| {
        let cells = cells.iter().map(|cell| format!("{cell:>width$}"));
        let padding = " ".repeat(name_width - name.chars().count());
        format!("{name}{padding}{}\n", cells.collect::<String>())
    };
    lines.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn summaries_follow_r() {
        let summary = Summary::of_checked(&[7.0, 1.0, 4.0, 2.0]);
        let got = [summary.mean, summary.sd, summary.q025, summary.q50, summary.q975];
        let expected = [3.5, 7.0_f64.sqrt(), 1.075, 3.0, 6.775];
        assert!(got.iter().zip(expected).all(|(got, expected)| (got - expected).abs() < 1e-14));
        assert_eq!(Summary::of_checked(&[2.0]).cells(), ["2.00", "0.00", "2.00", "2.00", "2.00"]);
    }

    #[test]
    fn a_name_stays_text() {
        let text =
            table([("a\nb\u{1b}".to_owned(), Summary::of_checked(&[1.0, 2.0]))].into_iter(), &[]);
        assert_eq!(text.lines().count(), 2);
        assert!(text.contains(r"a\nb\u{1b}  1.500  0.707"), "{text}");
    }
}
