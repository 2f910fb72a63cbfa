// @provides: outer
// @depends: inner, SCALE
static double outer(double x) { return SCALE * inner(x); }
