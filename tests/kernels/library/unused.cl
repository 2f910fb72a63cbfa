// @provides: unused
static double unused(double x) { return dbeta(x, 2.0, 3.0, true); }
