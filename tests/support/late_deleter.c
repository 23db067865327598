/* A thread that Python does not know, calling deleters before, during and after Python's shutdown. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void **tensors;
static int total, deleted;
static void (*deleter)(void *);
static atomic_int python_has_gone;
static pthread_t thread;

static void *delete_all(void *unused) {
    for (; deleted < total; deleted++) {
        if (!python_has_gone) usleep(200);
        deleter(tensors[deleted]);
    }
    return unused;
}

static void report(void) {
    python_has_gone = 1;
    pthread_join(thread, NULL);
    printf("deleted %s %d\n", deleted == total ? "all" : "only", deleted);
}

void delete_slowly(void **addresses, int count, void (*function)(void *)) {
    tensors = memcpy(malloc(count * sizeof(void *)), addresses, count * sizeof(void *));
    total = count;
    deleter = function;
    atexit(report);
    pthread_create(&thread, NULL, delete_all, NULL);
}
