// @provides: BINS

#define BINS 256
