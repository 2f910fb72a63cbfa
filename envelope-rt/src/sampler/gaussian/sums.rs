//! Sums that are written for accuracy, for range or for speed.

/// A sum whose error does not grow with the number of its terms.
pub fn careful_sum(terms: impl Iterator<Item = f64>) -> f64 {
    let (sum, lost) = terms.fold((0.0, 0.0), |(sum, lost), term| {
        let (next, error) = two_sum(sum, term);
        (next, lost + error)
    });
    sum + lost
}

/// The rounded sum and its error, by Knuth's method.
pub fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let absorbed = sum - a;
    (sum, (a - (sum - absorbed)) + (b - absorbed))
}

/// The dot product. It keeps separate sums, which lets the compiler use vectors.
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    let (a_chunks, a_rest) = a.as_chunks::<8>();
    let (b_chunks, b_rest) = b.as_chunks::<8>();
    let mut sums = [0.0; 8];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        sums = std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane]);
    }
    sums.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>()
}

/// The length of a vector whose squares may be out of range.
pub fn length(numbers: &[f64]) -> f64 {
    let unit = numbers.iter().fold(f64::MIN_POSITIVE, |most, x| most.max(x.abs()));
    unit * numbers.iter().map(|x| (x / unit).powi(2)).sum::<f64>().sqrt()
}
