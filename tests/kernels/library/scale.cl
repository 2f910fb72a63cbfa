// @provides: SCALE
#define SCALE 3.0
