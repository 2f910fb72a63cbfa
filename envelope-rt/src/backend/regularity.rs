//! Judges whether an inverse can be trusted, from the products `a[i, j] * inverse[j, i]`. Unlike a pivot,
//! those do not depend on the units of rows and columns. The kernel `invert` applies the same rule.

use super::element::Real;

#[derive(Clone, Copy, PartialEq)]
pub enum Regularity {
    Regular,
    Singular,
    /// The elimination has lost more digits than the matrix explains.
    Doubtful,
}

impl Regularity {
    /// `condition` sums the products' sizes: it is how far the determinant moves, relatively, when each entry
    /// moves by its own size. The products for each `j` should add up to 1, and `miss` sums their distances
    /// from it. After a sound elimination, that is about one rounding error of `condition`.
    pub fn new<T: Real>(condition: T, miss: T) -> Regularity {
        let error = 8.0 * T::default_epsilon().into() * condition.into();
        match (error < 0.5, miss.into() <= error) {
            (true, true) => Regularity::Regular,
            (true, false) => Regularity::Doubtful,
            (false, _) => Regularity::Singular,
        }
    }

    pub fn from_code(code: u8) -> Option<Regularity> {
        [Regularity::Regular, Regularity::Singular, Regularity::Doubtful]
            .get(usize::from(code))
            .copied()
    }
}
