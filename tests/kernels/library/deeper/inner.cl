//@provides inner
/*  @ depends :  scale.cl ,
 *  log1pexp */
static double inner(double x) { return log1pexp(x) + SCALE; }