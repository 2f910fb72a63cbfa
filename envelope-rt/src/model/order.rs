//! The prior of an ordinal model's cuts holds given their order, so the evidence needs the chance of that order.

use super::build::Model;
use super::density::Density;
use crate::Error;

/// The grid has this many points to either side of each prior's location, at `scale * sinh(step * STEP)`.
const STEPS: i32 = 1500;
const STEP: f64 = 0.01;
/// Below this chance, the grid would not resolve the tails in which the order holds.
const LEAST_CHANCE: f64 = 1e-9;

impl Model {
    /// The logarithm of the prior's chance that the cuts are in order, which is 0 for a model without cuts.
    pub(crate) fn log_chance_of_order(&self) -> Result<f64, Error> {
        let Some(cuts) =
            self.joint.as_ref().map(|joint| joint.cuts()).filter(|cuts| cuts.len() > 1)
        else {
            return Ok(0.0);
        };
        let prior = self.whole_prior()?;
        let single = |cut| {
            let problem = format!(
                "ties the cut at coefficient {cut} to another, but the sampler needs each cut's prior to be independent"
            );
            prior.single(cut).map_err(|_| Error::invalid("precision", problem))
        };
        let singles: Vec<_> = cuts.map(single).collect::<Result<_, _>>()?;
        if singles.iter().all(|own| *own == singles[0]) {
            return Ok(-envelope_shards::lgammafn(singles.len() as f64 + 1.0));
        }
        let chance = Some(chance_of_order(&singles)).filter(|&chance| chance > LEAST_CHANCE);
        chance.map(f64::ln).ok_or_else(|| {
            Error::invalid("prior", "gives the cuts almost no chance of being in increasing order")
        })
    }
}

/// Integrates over one variable after another, by the trapezoidal rule in each one's distribution function.
fn chance_of_order(singles: &[(Density, [f64; 2])]) -> f64 {
    let around = |&(density, bounds): &(Density, [f64; 2])| {
        let point =
            move |step| density.location() + density.scale() * (STEP * f64::from(step)).sinh();
        (-STEPS..=STEPS).map(point).chain(bounds)
    };
    let mut grid: Vec<f64> = singles.iter().flat_map(around).collect();
    grid.sort_by(f64::total_cmp);
    grid.dedup();
    // At each point: the chance that the variables so far are in order, and below that point.
    let mut chances = vec![1.0; grid.len()];
    for (density, [lower, upper]) in singles {
        let share = |ends: &[f64]| match [ends[0].max(*lower), ends[1].min(*upper)] {
            [low, high] if low < high => {
                (density.log_height([*lower, *upper]) - density.log_height([low, high])).exp()
            }
            _ => 0.0,
        };
        let mut sum = 0.0;
        let cells = grid.windows(2).zip(chances.windows(2)).map(|(ends, before)| {
            // A cell that is too narrow for its mass to be computed has next to none.
            sum += 0.5 * (before[0] + before[1]) * share(ends).max(0.0);
            sum
        });
        chances = [0.0].into_iter().chain(cells).collect();
    }
    chances[grid.len() - 1]
}

#[cfg(test)]
mod tests {
    use super::*;
    use envelope_shards::pnorm5;

    #[test]
    fn the_chance_of_an_order_matches_its_closed_forms() {
        let open = [f64::NEG_INFINITY, f64::INFINITY];
        let normal = |mean, sd| (Density::normal(mean, sd).unwrap(), open);
        let pair = chance_of_order(&[normal(1.0, 0.3), normal(-2.0, 4.0)]);
        assert!((pair / pnorm5(-3.0, 0.0, 0.3_f64.hypot(4.0), true, false) - 1.0).abs() < 1e-4);
        let heavy = (Density::student_t(3.0, 0.0, 2.0).unwrap(), [-1.0, f64::INFINITY]);
        assert!((24.0 * chance_of_order(&[heavy; 4]) - 1.0).abs() < 1e-3);
    }
}
