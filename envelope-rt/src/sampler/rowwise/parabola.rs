//! Finds a parabola under one convex row, and proves it.
//!
//! The row is above its tangent at each knot. Each knot has a piece of the line, which ends at *cuts* halfway to
//! its neighbours. The *floor* at a cut is the lower of the two tangents there. A convex parabola that is under
//! every floor is under each tangent on its whole piece, and so is under the row.

/// The knots on each side of a region, the centre included. Both sides together have as many cuts as `CUTS`.
pub const SIDE_KNOTS: usize = 31;
const CUTS: usize = 2 * (SIDE_KNOTS + 1);
/// Knots are about evenly spaced within this many standard deviations, and spread out in proportion beyond.
const CROWDED: f64 = 1.5;
/// Each computed value may be off by this share of the size of its terms.
pub const ROUNDING: f64 = 16.0 * f64::EPSILON;
/// A floor counts as at most this times `1 + score^2` over the central tangent. That leaves room for more
/// curvature than any one row can have in standard coordinates, and gives walls a finite height.
const CEILING: f64 = 4.0;
/// The search ends once no floor is below the parabola by more than this share of its curvature.
const CLOSE: f64 = 5e-4;
const MOST_EXCHANGES: usize = 16;

/// A lower bound on a row, as a function of its score, less the row's value at the centre.
#[derive(Clone, Copy, Default)]
pub struct Parabola {
    pub height: f64,
    pub slope: f64,
    pub curvature: f64,
    /// The score at which it about touches the row. It is flattened around this one.
    touch: f64,
    /// A bound on the slack over the quiet range.
    pub cap: f64,
}

impl Parabola {
    #[inline(always)]
    fn at(&self, score: f64) -> f64 {
        self.height + score * (self.slope + 0.5 * score * self.curvature)
    }

    /// Goes a share of the way to another. An average of bounds is a bound, and so is that of their caps.
    pub fn approach(&mut self, other: &Parabola, share: f64) {
        let blend = |own: f64, other: f64| (1.0 - share) * own + share * other;
        let curvature = blend(self.curvature, other.curvature);
        let moment = blend(self.curvature * self.touch, other.curvature * other.touch);
        *self = Parabola {
            height: blend(self.height, other.height),
            slope: blend(self.slope, other.slope),
            touch: if curvature > 0.0 { moment / curvature } else { 0.0 },
            cap: blend(self.cap, other.cap),
            curvature,
        };
    }

    /// Lowers it under these floors, which lie beyond its present reach. It rises nowhere, so it stays a bound
    /// within that reach.
    #[inline(always)]
    pub fn flatten(&mut self, cuts: &[f64], floors: &[f64]) {
        let needed = |(&cut, &floor): (&f64, &f64)| {
            2.0 * (self.at(cut) - floor) / ((cut - self.touch) * (cut - self.touch))
        };
        let drop = cuts.iter().zip(floors).map(needed).fold(0.0, f64::max).min(self.curvature);
        self.height -= 0.5 * drop * self.touch * self.touch;
        self.slope += drop * self.touch;
        self.curvature -= drop;
        self.prove(cuts, floors);
    }

    /// Lowers it until it is under every floor. This step alone makes the proof.
    #[inline(always)]
    fn prove(&mut self, cuts: &[f64], floors: &[f64]) {
        let gaps = cuts.iter().zip(floors).map(|(&cut, floor)| floor - self.at(cut));
        let reach = cuts[cuts.len() - 1].abs();
        let size = self.height.abs() + reach * (self.slope.abs() + reach * self.curvature);
        self.height += gaps.fold(0.0, f64::min) - ROUNDING * size;
    }
}

/// Knots that go outwards from the inner edge of a region, with a cut at each end and between each two.
pub struct Side<const KNOTS: usize> {
    pub knots: [f64; KNOTS],
    pub cuts: Vec<f64>,
}

/// One row at some knots. The values are less that at the centre, and the slopes are in the score.
#[derive(Clone, Copy)]
pub struct Tangents<const KNOTS: usize> {
    pub values: [f64; KNOTS],
    pub slopes: [f64; KNOTS],
    /// How far rounding may have moved each tangent.
    pub errors: [f64; KNOTS],
}

impl<const KNOTS: usize> Side<KNOTS> {
    /// The positive side and the negative one.
    pub fn both(inner: f64, outer: f64) -> [Self; 2] {
        let [from, to] = [inner, outer].map(|edge| (edge / CROWDED).asinh());
        let mut knots: [f64; KNOTS] = std::array::from_fn(|k| {
            CROWDED * (from + (to - from) * k as f64 / (KNOTS - 1) as f64).sinh()
        });
        knots[0] = inner;
        knots[KNOTS - 1] = outer;
        [knots, knots.map(|knot| -knot)].map(|knots| {
            let middles = knots.windows(2).map(|pair| 0.5 * (pair[0] + pair[1]));
            Side {
                knots,
                cuts: [knots[0]].into_iter().chain(middles).chain([knots[KNOTS - 1]]).collect(),
            }
        })
    }

    /// Stores the floor at each cut. `central` is the row's slope at the centre.
    #[inline(always)]
    pub fn floors(&self, row: &Tangents<KNOTS>, central: f64, floors: &mut [f64]) {
        let Tangents { mut values, mut slopes, errors } = *row;
        values.iter_mut().zip(errors).for_each(|(value, error)| *value -= error);
        if !values.iter().fold(true, |all, value| all & value.is_finite()) {
            self.mend(row, central, &mut values, &mut slopes);
        }
        let cuts = &self.cuts[..=KNOTS];
        let tangent =
            |knot: usize, cut: usize| values[knot] + slopes[knot] * (cuts[cut] - self.knots[knot]);
        floors[0] = tangent(0, 0);
        for (cut, floor) in (1..KNOTS).zip(&mut floors[1..]) {
            *floor = tangent(cut - 1, cut).min(tangent(cut, cut));
        }
        floors[KNOTS] = tangent(KNOTS - 1, KNOTS);
    }

    /// Gives each knot without a tangent the one before it, since any tangent is a bound everywhere. The domain
    /// is an interval around the centre, so the pieces past a knot outside it need no bound.
    #[cold]
    fn mend(&self, row: &Tangents<KNOTS>, central: f64, values: &mut [f64], slopes: &mut [f64]) {
        let mut last = (0.0, 0.0, central);
        let mut is_outside = !row.values[0].is_finite();
        for (k, &knot) in self.knots.iter().enumerate() {
            if values[k].is_finite() {
                last = (knot, values[k], slopes[k]);
            }
            let (place, value, slope) = last;
            (values[k], slopes[k]) = if is_outside {
                (f64::INFINITY, 0.0)
            } else {
                (value + slope * (knot - place), slope)
            };
            is_outside |= !row.values[k].is_finite();
        }
    }

    /// A knot that is under a neighbour's tangent by more than `allowed`, which no convex row has.
    #[inline(always)]
    pub fn dent(&self, row: &Tangents<KNOTS>, allowed: impl Fn(usize) -> f64) -> Option<f64> {
        let is_dented = |k: usize| {
            let step = self.knots[k] - self.knots[k - 1];
            let rise = row.values[k] - row.values[k - 1];
            let allowed = allowed(k - 1) + allowed(k);
            (rise < row.slopes[k - 1] * step - allowed) | (rise > row.slopes[k] * step + allowed)
        };
        let has_dent = (1..KNOTS).fold(false, |any, k| any | is_dented(k));
        has_dent.then(|| (1..KNOTS).find(|&k| is_dented(k)).map(|k| self.knots[k])).flatten()
    }

    /// The most slack over the parabola up to this score. The row is under its chords.
    #[inline(always)]
    fn cap(&self, row: &Tangents<KNOTS>, parabola: &Parabola, quiet: f64) -> f64 {
        let slack = |k: usize| row.values[k] + row.errors[k] - parabola.at(self.knots[k]);
        let mut cap = 0.0_f64;
        let mut total = 0.0;
        for k in (1..KNOTS).take_while(|k| self.knots[k - 1].abs() < quiet) {
            let step = self.knots[k] - self.knots[k - 1];
            cap = cap.max(slack(k - 1).max(slack(k)) + parabola.curvature * step * step / 8.0);
            total += slack(k);
        }
        if total.is_finite() { cap } else { f64::INFINITY }
    }
}

/// The knots of a region that holds the centre.
pub struct Knots {
    pub sides: [Side<SIDE_KNOTS>; 2],
    /// The positive side's cuts, and then the negative side's.
    cuts: [f64; CUTS],
}

impl Knots {
    pub fn new(reach: f64) -> Self {
        let sides = Side::both(0.0, reach);
        let cuts = std::array::from_fn(|index| sides[index / (CUTS / 2)].cuts[index % (CUTS / 2)]);
        Knots { sides, cuts }
    }

    /// The provable parabola that is highest on average, for a score of this mean and variance.
    #[inline(always)]
    pub fn fit(
        &self,
        rows: &[Tangents<SIDE_KNOTS>; 2],
        mean: f64,
        variance: f64,
        quiet: f64,
    ) -> Parabola {
        let central = rows[0].slopes[0];
        let mut floors = [0.0; CUTS];
        for ((side, row), floors) in self.sides.iter().zip(rows).zip(floors.chunks_mut(CUTS / 2)) {
            side.floors(row, central, floors);
        }
        // Measuring from the central tangent keeps the digits of a row that is nearly straight.
        for (floor, cut) in floors.iter_mut().zip(self.cuts) {
            *floor = (*floor - central * cut).min(CEILING * (1.0 + cut * cut));
        }
        let mut parabola = self.highest(&floors, mean, variance);
        parabola.prove(&self.cuts, &floors);
        parabola.slope += central;
        let [above, below] = &self.sides;
        parabola.cap =
            above.cap(&rows[0], &parabola, quiet).max(below.cap(&rows[1], &parabola, quiet));
        parabola
    }

    /// Solves that linear programme by the dual simplex method. The best parabola passes through three floors,
    /// whose cuts can be weighted to have the given mean and variance. Each exchange brings in the floor that
    /// is furthest below the parabola, in place of the one whose weight would first turn negative.
    #[inline(always)]
    fn highest(&self, floors: &[f64; CUTS], mean: f64, variance: f64) -> Parabola {
        let reach = self.cuts[CUTS / 2 - 1];
        let nearest = self.sides[0].cuts.partition_point(|&cut| cut < mean.abs().min(0.5 * reach));
        let middle = nearest + if mean < 0.0 { CUTS / 2 } else { 0 };
        let mean = self.cuts[middle];
        let variance = variance.min(0.9 * (reach * reach - mean * mean));
        let mut support = [CUTS - 1, middle, CUTS / 2 - 1];
        let mut parabola = Parabola::default();
        for _ in 0..MOST_EXCHANGES {
            let places = [self.cuts[support[0]], self.cuts[support[1]], self.cuts[support[2]]];
            let others = [[places[1], places[2]], [places[0], places[2]], [places[0], places[1]]];
            let mut scales = [0.0; 3];
            let mut weights = [0.0; 3];
            parabola = Parabola::default();
            for (k, [a, b]) in others.into_iter().enumerate() {
                scales[k] = 1.0 / ((places[k] - a) * (places[k] - b));
                weights[k] = (variance + (mean - a) * (mean - b)) * scales[k];
                let term = floors[support[k]] * scales[k];
                parabola.height += term * a * b;
                parabola.slope -= term * (a + b);
                parabola.curvature += 2.0 * term;
            }
            let heaviest =
                (0..3).fold(0, |best, k| if weights[k] > weights[best] { k } else { best });
            parabola.touch = places[heaviest].clamp(-0.75 * reach, 0.75 * reach);

            let (lowest, gap) = self.lowest(floors, &parabola);
            let entering = self.cuts[lowest];
            if gap >= -CLOSE * parabola.curvature.abs() || places.contains(&entering) {
                break;
            }
            let mut leaving = (0, f64::INFINITY);
            for (k, [a, b]) in others.into_iter().enumerate() {
                let loss = (entering - a) * (entering - b) * scales[k];
                if loss > 0.0 && weights[k] < leaving.1 * loss {
                    leaving = (k, weights[k] / loss);
                }
            }
            support[leaving.0] = lowest;
        }
        // The proof needs a convex parabola, and the central tangent is always a bound.
        if parabola.curvature > 0.0 && parabola.at(reach).is_finite() {
            parabola
        } else {
            Parabola::default()
        }
    }

    /// The index of the floor that is lowest for the parabola, and its height over the parabola.
    #[inline(always)]
    fn lowest(&self, floors: &[f64; CUTS], parabola: &Parabola) -> (usize, f64) {
        // Each gap is turned into an integer that sorts as a negative gap does and ends in its index, so that
        // the search vectorises.
        let mut best = 0;
        for (index, (floor, cut)) in floors.iter().zip(&self.cuts).enumerate() {
            let bits = (floor - parabola.at(*cut)).to_bits();
            best = best.max(bits & !(CUTS as u64 - 1) | index as u64);
        }
        (best as usize % CUTS, f64::from_bits(best))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::random::{Purpose, Stream};

    fn tangents<const KNOTS: usize>(
        side: &Side<KNOTS>,
        row: &dyn Fn(f64) -> (f64, f64),
    ) -> Tangents<KNOTS> {
        let values = side.knots.map(|knot| row(knot).0 - row(0.0).0);
        let slopes = side.knots.map(|knot| row(knot).1);
        let errors = std::array::from_fn(|k| {
            ROUNDING * (row(side.knots[k]).0.abs() + 99.0 * slopes[k].abs())
        });
        Tangents { values, slopes, errors }
    }

    /// Sums of a softplus, an exponential, a kink and a barrier, each with a random place and strength.
    #[test]
    fn every_parabola_is_under_its_row_and_every_cap_over_its_slack() {
        let mut stream = Stream::new(1, 0, 0, Purpose::Count);
        for case in 0..2000 {
            let [a, b, c, d, e, f] = [(); 6].map(|()| stream.normal());
            let has = |term: u32| f64::from(case >> term & 1);
            let row = |u: f64| {
                let soft = (a * u + b).exp();
                let room = 0.3 + e.abs() * 3.0 - u * f.signum();
                if has(3) > 0.0 && room <= 0.0 {
                    return (f64::NAN, f64::NAN);
                }
                let terms = [
                    (soft.ln_1p(), a * soft / (1.0 + soft)),
                    (0.1 * (c * u).exp(), 0.1 * c * (c * u).exp()),
                    ((u - d).abs(), (u - d).signum()),
                    (-has(4) * room.abs().ln(), has(4) * f.signum() / room),
                ];
                let kept = (0..).zip(terms).filter(|(term, _)| has(*term) > 0.0);
                kept.fold((0.0, 0.0), |sum, (_, term)| (sum.0 + term.0, sum.1 + term.1))
            };
            let slack = |parabola: &Parabola, u: f64| row(u).0 - row(0.0).0 - parabola.at(u);
            let scores = |reach: f64| (-500..=500).map(move |step| reach * f64::from(step) / 500.0);

            let knots = Knots::new(4.5);
            let rows = [0, 1].map(|side| tangents(&knots.sides[side], &row));
            let first = knots.fit(&rows, 0.5 * b, 1.0 + c * c, 2.0);
            assert!(!scores(4.5).any(|u| slack(&first, u) < 0.0), "case {case}");
            assert!(
                first.cap == f64::INFINITY || scores(2.0).all(|u| slack(&first, u) <= first.cap)
            );

            let mut flatter = first;
            for side in Side::<7>::both(4.5, 7.0) {
                let mut floors = [0.0; 8];
                side.floors(&tangents(&side, &row), row(0.0).1, &mut floors);
                flatter.flatten(&side.cuts, &floors);
            }
            assert!(!scores(7.0).any(|u| slack(&flatter, u) < 0.0), "case {case}");
            assert!(scores(4.5).all(|u| flatter.at(u) <= first.at(u)), "case {case}");
        }
    }

    #[test]
    fn the_parabola_under_a_cubic_is_the_known_best() {
        let row = |u: f64| (0.5 * u * u + 0.01 * u.powi(3), u + 0.03 * u * u);
        let knots = Knots::new(5.0);
        let parabola =
            knots.fit(&[0, 1].map(|side| tangents(&knots.sides[side], &row)), 0.0, 1.0, 2.0);
        // The slack is 0.01 (u + K) (u - 1/K)^2, whose mean is 0.01 (K - 1/K).
        let mean_slack = 0.5 - parabola.height - 0.5 * parabola.curvature;
        assert!((0.048..0.051).contains(&mean_slack), "{mean_slack}");
    }
}
