/* What hiprtc needs before the headers. Its releases differ in which of these types they have. */
#ifndef __HIP__
#define __HIP__ 1
#endif
#define uint32_t unsigned int
#define uint64_t unsigned long
#define int64_t long
#define size_t unsigned long
