/* Calls a generated function from Python. `targets/c/load.py` fills in the plan.

   It declares the little that it needs of CPython's stable ABI, so it builds without Python.h. */

#include <stddef.h>
#include <stdint.h>

typedef struct PyObject PyObject;

typedef struct {
    void *buf;
    PyObject *obj;
    ptrdiff_t len, itemsize;
    int readonly, ndim;
    char *format;
    ptrdiff_t *shape, *strides, *suboffsets;
    void *internal;
} Py_buffer;

typedef struct {
    const char *name;
    PyObject *(*function)(PyObject *, PyObject *const *, ptrdiff_t);
    int flags;
    const char *doc;
} PyMethodDef;

enum { METH_FASTCALL = 0x80, PyBUF_WRITABLE = 0x1, PyBUF_ND = 0x8 };

void Py_DecRef(PyObject *);
PyObject *PyCMethod_New(PyMethodDef *, PyObject *, PyObject *, void *);
void PyBuffer_Release(Py_buffer *);
void PyErr_Clear(void);
PyObject *PyErr_NoMemory(void);
void PyEval_RestoreThread(void *);
void *PyEval_SaveThread(void);
void *PyLong_AsVoidPtr(PyObject *);
void PyMem_Free(void *);
void *PyMem_Malloc(size_t);
PyObject *PyObject_CallFunction(PyObject *, const char *, ...);
PyObject *PyObject_CallFunctionObjArgs(PyObject *, ...);
PyObject *PyObject_CallNoArgs(PyObject *);
PyObject *PyObject_GetAttr(PyObject *, PyObject *);
int PyObject_GetBuffer(PyObject *, Py_buffer *, int);
PyObject *PyTuple_GetItem(PyObject *, ptrdiff_t);
PyObject *PyTuple_New(ptrdiff_t);
int PyTuple_SetItem(PyObject *, ptrdiff_t, PyObject *);

typedef struct {
    PyObject *dtype;
    PyObject *convert; /* Gives a dense, aligned array of the right type, or raises. */
    const ptrdiff_t *shape;
    ptrdiff_t ndim, alignment, writable;
} Input;

typedef struct {
    int (*entry)(void *const *);
    ptrdiff_t input_count, output_count;
    const Input *inputs;
    PyObject *const *allocators; /* One for each output, and then the workspace's, or NULL. */
    PyObject *dtype_name;
    PyObject *refuse_count, *refuse_status; /* These raise. */
} Plan;

enum { WORKSPACE_ALIGNMENT = 64 };

static int fits(const Py_buffer *view, const Input *input) {
    if (view->ndim != input->ndim || (uintptr_t)view->buf & (uintptr_t)(input->alignment - 1))
        return 0;
    for (int axis = 0; axis < view->ndim; axis++)
        if (view->shape[axis] != input->shape[axis]) return 0;
    return 1;
}

/* Views an argument's own memory if that will do, and otherwise a converted copy's. */
static int view_input(const Plan *plan, const Input *input, PyObject *argument, Py_buffer *view) {
    int request = PyBUF_ND | (input->writable ? PyBUF_WRITABLE : 0);
    PyObject *dtype = PyObject_GetAttr(argument, plan->dtype_name);
    int same_dtype = dtype == input->dtype;
    Py_DecRef(dtype);
    if (same_dtype && PyObject_GetBuffer(argument, view, request) == 0) {
        if (fits(view, input)) return 0;
        PyBuffer_Release(view);
    }
    PyErr_Clear();
    PyObject *converted = PyObject_CallFunctionObjArgs(input->convert, argument, NULL);
    int status = converted ? PyObject_GetBuffer(converted, view, request) : -1;
    Py_DecRef(converted);
    return status;
}

/* Returns the new array, which `view` also keeps alive. */
static PyObject *allocate(PyObject *allocator, Py_buffer *view) {
    PyObject *array = PyObject_CallNoArgs(allocator);
    if (array && PyObject_GetBuffer(array, view, PyBUF_WRITABLE) == 0) return array;
    Py_DecRef(array);
    return NULL;
}

/* Fills `results` and runs the function. The caller releases the first `*held` views. */
static int run(const Plan *plan, PyObject *const *arguments, PyObject *results, Py_buffer *views,
               ptrdiff_t *held, void **pointers) {
    for (ptrdiff_t i = 0; i < plan->input_count; i++, ++*held)
        if (view_input(plan, &plan->inputs[i], arguments[i], &views[*held]) < 0) return -1;
    for (ptrdiff_t i = 0; i < plan->output_count; i++, ++*held) {
        PyObject *array = allocate(plan->allocators[i], &views[*held]);
        if (!array) return -1;
        PyTuple_SetItem(results, i, array);
    }
    for (ptrdiff_t i = 0; i < *held; i++) pointers[i] = views[i].buf;
    pointers[*held] = NULL;
    if (plan->allocators[plan->output_count]) {
        PyObject *array = allocate(plan->allocators[plan->output_count], &views[*held]);
        if (!array) return -1;
        Py_DecRef(array);
        char *start = views[*held].buf;
        pointers[(*held)++] = start + (0 - (uintptr_t)start) % WORKSPACE_ALIGNMENT;
    }

    void *thread = PyEval_SaveThread();
    int status = plan->entry(pointers);
    PyEval_RestoreThread(thread);
    if (status == 0) return 0;
    Py_DecRef(PyObject_CallFunction(plan->refuse_status, "i", status));
    return -1;
}

static PyObject *call(PyObject *self, PyObject *const *arguments, ptrdiff_t count) {
    const Plan *plan = PyLong_AsVoidPtr(PyTuple_GetItem(self, 0));
    if (count != plan->input_count) return PyObject_CallFunction(plan->refuse_count, "n", count);
    size_t slots = (size_t)(plan->input_count + plan->output_count + 1);
    Py_buffer *views = PyMem_Malloc(slots * (sizeof(Py_buffer) + sizeof(void *)));
    if (!views) return PyErr_NoMemory();
    ptrdiff_t held = 0;
    PyObject *results = PyTuple_New(plan->output_count);
    if (results && run(plan, arguments, results, views, &held, (void **)(views + slots)) < 0) {
        Py_DecRef(results);
        results = NULL;
    }
    while (held > 0) PyBuffer_Release(&views[--held]);
    PyMem_Free(views);
    return results;
}

/* `self` is a tuple of the plan's address and whatever must stay alive with it. */
PyObject *unjax_make_callable(PyObject *self) {
    static PyMethodDef method = {"kernel", call, METH_FASTCALL, NULL};
    return PyCMethod_New(&method, self, NULL, NULL);
}
