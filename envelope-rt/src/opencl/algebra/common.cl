// Batches of small matrices, which lie one after another, each column by column. An operand's `step` is
// the size of its matrices, or 0 if one serves for all.
#pragma OPENCL FP_CONTRACT OFF
#ifdef SINGLE
typedef float real;
#define EPSILON FLT_EPSILON
#define HIGH_BITS(number) as_uint(number)
#else
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double real;
#define EPSILON DBL_EPSILON
#define HIGH_BITS(number) ((uint)(as_ulong(number) >> 32))
#endif
#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)
