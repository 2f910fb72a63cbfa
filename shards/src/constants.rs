//! Mathematical constants and machine limits. Those that `nmath` offers have R's names.

/// ln(2π)
pub const M_LN_2PI: f64 = 1.8378770664093456;
/// ln √(2π)
pub const M_LN_SQRT_2PI: f64 = 0.9189385332046728;
/// 1/√(2π)
pub const M_1_SQRT_2PI: f64 = 0.3989422804014327;
/// ln π
pub const M_LN_PI: f64 = 1.1447298858494002;
/// The gap between 1 and the next double.
pub const DBL_EPSILON: f64 = f64::EPSILON;
/// The smallest positive normal double.
pub const DBL_MIN: f64 = f64::MIN_POSITIVE;
/// The largest finite double.
pub const DBL_MAX: f64 = f64::MAX;
/// A number below this is so near the subnormals that one more operation may lose its digits.
pub const NEAR_UNDERFLOW: f64 = 1e-300;
/// A number above this may overflow in one more operation.
pub const NEAR_OVERFLOW: f64 = 1e300;
