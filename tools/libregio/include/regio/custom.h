/* Custom operators in C. A rule says which element goes where; the gradient, fusion and threads follow from that.
 * The functions do what those of custom.hpp do, and the conventions of regio.h hold. See docs/custom-operators.md.
 *
 * The regio_rule_* functions that take a `rule` return no status. After the first fault they do nothing and return
 * zeros, and when the callback returns, that fault is reported with the node's name. */
#pragma once

#include "regio/regio.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One call of a rule. It, and all that it gives out, serve only during that call. Nothing needs to be freed. */
typedef struct regio_rule regio_rule;

/* A coordinate: a constant plus multiples of loops. */
typedef struct regio_index {
  uint64_t id;
} regio_index;
/* One element of a value for each point of some loops. */
typedef struct regio_element {
  uint64_t id;
} regio_element;
/* A tensor that the plan will compute. */
typedef struct regio_value {
  uint64_t id;
} regio_value;

typedef struct regio_term {
  regio_index index;
  int64_t factor;
} regio_term;

/* Passes each output of the node to regio_rule_output. It is called whenever a plan is made, possibly on several
 * threads at once, and never while one runs. To refuse a node, it leaves a message in `error` and returns a status. */
typedef regio_status (*regio_rule_callback)(void* user, regio_rule* rule, regio_error* error);

/* `base`, with a rule for its nodes of this domain ("" for ONNX's own) and operator. The two share their weights.
 * `user` must live as long as the new model, and all that is made from it. */
REGIO_API regio_status regio_model_with_operator(const regio_model* base, const char* domain, const char* op,
                                                 regio_rule_callback callback, void* user, regio_model** model,
                                                 regio_error* error);
/* Fails, naming the element, unless the gradients of a node with these inputs and no attributes agree with central
 * differences to `tolerance`, such as 1e-3. */
REGIO_API regio_status regio_check_gradients(regio_rule_callback callback, void* user, const regio_tensor* inputs,
                                             size_t input_count, double tolerance, regio_error* error);

/* ---- The node ---- */

REGIO_API size_t regio_rule_input_count(regio_rule* rule);
REGIO_API int regio_rule_has_input(regio_rule* rule, size_t number);
REGIO_API regio_value regio_rule_input(regio_rule* rule, size_t number);
REGIO_API void regio_rule_output(regio_rule* rule, regio_value value);

/* To read an attribute that the node lacks is a fault. */
REGIO_API int regio_rule_has_attribute(regio_rule* rule, const char* name);
REGIO_API int64_t regio_rule_integer(regio_rule* rule, const char* name);
REGIO_API double regio_rule_number(regio_rule* rule, const char* name);
REGIO_API const char* regio_rule_text(regio_rule* rule, const char* name); /* Empty after a fault. */
REGIO_API const int64_t* regio_rule_integers(regio_rule* rule, const char* name, size_t* count);
REGIO_API const double* regio_rule_numbers(regio_rule* rule, const char* name, size_t* count);

/* ---- Coordinates and elements ---- */

/* A new loop over [0, extent). */
REGIO_API regio_index regio_rule_loop(regio_rule* rule, int64_t extent);
/* `constant` plus the terms. */
REGIO_API regio_index regio_rule_affine(regio_rule* rule, int64_t constant, const regio_term* terms, size_t count);
/* The row-major position of several loops, the first being the most significant. */
REGIO_API regio_index regio_rule_merge(regio_rule* rule, const regio_index* digits, size_t count);

/* The element at one coordinate for each axis. A rule in which it can lie outside the tensor is refused. */
REGIO_API regio_element regio_rule_at(regio_rule* rule, regio_value x, const regio_index* at, size_t count);
/* Likewise, but skips the points that lie outside. */
REGIO_API regio_element regio_rule_padded(regio_rule* rule, regio_value x, const regio_index* at, size_t count);
/* Only at the points where low <= index < high. */
REGIO_API regio_element regio_rule_where(regio_rule* rule, regio_element x, regio_index index, int64_t low,
                                         int64_t high);
/* With the coordinate of `axis` taken from an integer element. */
REGIO_API regio_element regio_rule_indexed(regio_rule* rule, regio_element x, int64_t axis, regio_element position);

/* ---- Values. Each entry of `out` is one axis of the result: a loop, or a merge of loops. ---- */

REGIO_API int32_t regio_rule_type(regio_rule* rule, regio_value x);
REGIO_API int32_t regio_rule_rank(regio_rule* rule, regio_value x);
REGIO_API int64_t regio_rule_extent(regio_rule* rule, regio_value x, int32_t axis);

/* A copy of the tensor. */
REGIO_API regio_value regio_rule_constant(regio_rule* rule, const regio_tensor* tensor);
/* An operand for regio_rule_apply alone, which takes the type of the values beside it. */
REGIO_API regio_value regio_rule_scalar(regio_rule* rule, double number);
/* An elementwise function by name, such as "add", "tanh" or "select". Operands broadcast as in NumPy. */
REGIO_API regio_value regio_rule_apply(regio_rule* rule, const char* function, const regio_value* operands,
                                       size_t count);

/* result(out) = source, or 0 at the points that it skips. */
REGIO_API regio_value regio_rule_raster(regio_rule* rule, const regio_index* out, size_t out_count,
                                        regio_element source);
/* result(out) = the "sum", "max" or "min" of x over the loops of `over`. */
REGIO_API regio_value regio_rule_reduce(regio_rule* rule, const char* function, const regio_index* out,
                                        size_t out_count, const regio_index* over, size_t over_count, regio_element x);
/* result(out) = the sum of a * b over the loops of `over`. */
REGIO_API regio_value regio_rule_contract(regio_rule* rule, const regio_index* out, size_t out_count,
                                          const regio_index* over, size_t over_count, regio_element a, regio_element b);

REGIO_API regio_value regio_rule_cast(regio_rule* rule, regio_value x, int32_t type);
REGIO_API regio_value regio_rule_reshape(regio_rule* rule, regio_value x, const int64_t* shape, size_t rank);
REGIO_API regio_value regio_rule_concat(regio_rule* rule, const regio_value* parts, size_t count, int64_t axis);
REGIO_API regio_value regio_rule_stop_gradient(regio_rule* rule, regio_value x);

#ifdef __cplusplus
}
#endif
