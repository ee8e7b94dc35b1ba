/* Compiles only if Lockstep's flags and private headers have stayed out of the parent project. */
#if defined(_GNU_SOURCE) || defined(__STRICT_ANSI__) || defined(__NO_MATH_ERRNO__) ||              \
    defined(__OPTIMIZE__) || __has_include("base/status.h")
#error "Lockstep's flags have reached the parent project"
#endif

typedef int unit_that_is_not_empty;
