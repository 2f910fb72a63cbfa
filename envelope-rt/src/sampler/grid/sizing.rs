//! Chooses each axis's number of tangents, by counting evaluations for a normal posterior.

use super::tangents::log_candidates;

/// Blocks of cells are numbered in 32 bits.
pub const MOST_CELLS: u64 = 1 << 42;
pub const MOST_TANGENTS: usize = 256;
/// A lone tangent must be level, or the envelope runs far up the prior: a slope `g` multiplies the
/// weight by `exp(g² / 2 precision)`. Skewness tilts it by about this `g²/2` as the other axes move.
const TILT: f64 = 0.005;

/// The mix with the fewest `cells + draws * candidates per draw`. Only the first `open` axes may have
/// more than one tangent.
pub fn cheapest(precisions: &[f64], open: usize, draws: f64) -> Vec<usize> {
    // An axis's next tangent saves this much, in logarithms, for each doubling of the cells.
    let growth = |count: usize| (1.0 / count as f64).ln_1p();
    let saving = |k: usize, count: usize| match count {
        MOST_TANGENTS => 0.0,
        _ => log_likely(count, precisions[k]) - log_likely(count + 1, precisions[k]),
    };
    let mut tangents = vec![1; precisions.len()];
    let mut savings: Vec<f64> = (0..open).map(|k| saving(k, 1)).collect();
    let at_first: f64 = precisions[..open].iter().map(|&precision| log_likely(1, precision)).sum();
    let mut log_cells = 0.0;
    let mut log_trials = draws.ln() + at_first + log_ideal(&precisions[open..], &tangents);
    let mut best = (log_sum(log_cells, log_trials), tangents.clone());
    let worth = |savings: &[f64], tangents: &[usize], k: usize| savings[k] / growth(tangents[k]);
    // No mix needs fewer candidates than draws.
    while log_sum(log_cells, draws.ln()) < best.0
        && let Some(k) = (0..open).rev().max_by(|&j, &k| {
            worth(&savings, &tangents, j).total_cmp(&worth(&savings, &tangents, k))
        })
        && savings[k] > 1e-9
    {
        log_cells += growth(tangents[k]);
        log_trials -= savings[k];
        tangents[k] += 1;
        savings[k] = saving(k, tangents[k]);
        if log_sum(log_cells, log_trials) < best.0 {
            best = (log_sum(log_cells, log_trials), tangents.clone());
        }
    }
    best.1
}

fn log_likely(count: usize, precision: f64) -> f64 {
    let tilt =
        if count == 1 { (TILT * (1.0 - precision) / precision).clamp(0.0, 50.0) } else { 0.0 };
    log_candidates(count, precision) + tilt
}

/// The logarithm of the candidates per draw if the posterior is normal.
pub fn log_ideal(precisions: &[f64], tangents: &[usize]) -> f64 {
    tangents.iter().zip(precisions).map(|(&count, &p)| log_candidates(count, p)).sum()
}

pub fn cells(tangents: &[usize]) -> f64 {
    tangents.iter().map(|&count| count as f64).product()
}

fn log_sum(a: f64, b: f64) -> f64 {
    a.max(b) + (-(a - b).abs()).exp().ln_1p()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_greedy_mix_is_within_a_tenth_of_the_best_of_all() {
        let precisions = [1e-6, 1e-3, 0.2, 0.9];
        for draws in [1.0, 30.0, 1e3, 1e4] {
            let cost = |mix: &[usize]| cells(mix) + draws * log_ideal(&precisions, mix).exp();
            let mixes =
                (0..4096_usize).map(|code| [0, 3, 6, 9].map(|shift| 1 + (code >> shift) % 8));
            let best = mixes.map(|mix| cost(&mix)).fold(f64::INFINITY, f64::min);
            assert!(cost(&cheapest(&precisions, 4, draws)) < 1.1 * best, "{draws}");
        }
    }
}
