/* Finds the addresses among a launch's parameters, and says which of them can be trusted. */
#include "launches.h"

enum {
    MOST_PARAMETER_BYTES = 32768,
    TRIES_IN_STRUCTS = 4, /* measurements after which a word that was never written is passed over */
    LOWEST_ADDRESS = 1 << 20,
};

uint64_t kernel_era;
static Index kernels;

/* The runtime and the newer libraries launch a CUkernel where a CUfunction is declared. */
static bool ask_for_parameters(Handle function, Kernel *kernel) {
    Parameter next;
    __typeof__(cuda.cuFuncGetParamInfo) ask = cuda.cuFuncGetParamInfo;
    if (ask(function, 0, &next.offset, &next.size)) ask = cuda.cuKernelGetParamInfo;
    size_t count = 0;
    while (!ask(function, count, &next.offset, &next.size)) count++;
    if (!count) return false;
    kernel->parameters = zeroed(count * sizeof(Parameter));
    for (Parameter *each = kernel->parameters; kernel->parameter_count < count; each++) {
        ask(function, kernel->parameter_count++, &each->offset, &each->size);
        if (each->offset + each->size > kernel->size) kernel->size = each->offset + each->size;
    }
    return kernel->size <= MOST_PARAMETER_BYTES;
}

/* A struct that holds one array, as CuPy's does, begins with its address. */
static void describe(Kernel *kernel, const char *name) {
    kernel->words = zeroed((kernel->size / 8 + 1) * sizeof(Word));
    if (recognize(kernel, name)) return;
    for (size_t i = 0; i < kernel->parameter_count; i++) {
        Parameter parameter = kernel->parameters[i];
        if (parameter.offset % 8 == 0 && parameter.size >= 8 && !may_be_table(name, i))
            kernel->words[parameter.offset / 8].is_trusted = true;
    }
    mark_operands_of_product(kernel, name);
}

Kernel *kernel_for(Handle function, const char *name) {
    Kernel *kernel = index_find(&kernels, function);
    if (!kernel) {
        /* Asking can load the kernel, which can wait for the device. */
        Kernel asked = {.handle = function};
        pthread_mutex_unlock(&lock);
        bool is_known = ask_for_parameters(function, &asked);
        pthread_mutex_lock(&lock);
        if ((kernel = index_find(&kernels, function))) {
            free(asked.parameters);
        } else {
            *(kernel = index_add(&kernels, function, sizeof *kernel)) = asked;
            if (is_known) describe(kernel, name);
        }
    }
    return kernel->words ? kernel : NULL;
}

static void free_kernel(void *item) {
    Kernel *kernel = item;
    free(kernel->parameters);
    free(kernel->words);
    free(kernel);
}

/* Once a module is unloaded, its handles can come to mean other kernels. */
void forget_kernels(Call *call) {
    index_clear(&kernels, free_kernel);
    kernel_era++;
}

static bool pack(char *packed, const Kernel *kernel, void **values, void **extra) {
    enum { BUFFER = 1, BUFFER_SIZE = 2 };
    memset(packed, 0, kernel->size);
    for (size_t i = 0; values && i < kernel->parameter_count; i++) {
        if (!values[i]) return false;
        memcpy(packed + kernel->parameters[i].offset, values[i], kernel->parameters[i].size);
    }
    if (values) return true;
    const void *buffer = NULL;
    size_t size = 0;
    for (; extra && *extra; extra += 2) {
        if ((uintptr_t)*extra == BUFFER) buffer = extra[1];
        if ((uintptr_t)*extra == BUFFER_SIZE) size = *(size_t *)extra[1];
    }
    return buffer && memcpy(packed, buffer, smaller(size, kernel->size));
}

static bool holds_number(const char *packed, size_t size, uint32_t number) {
    for (size_t at = 0; at + 4 <= size; at += 4)
        if (!memcmp(packed + at, &number, 4)) return true;
    return false;
}

/* A read leaves no mark. It covers a whole array if that was handed off and the kernel is told its length,
 * and otherwise only the first element is certain. */
static size_t read_size(const Kernel *kernel, size_t word, const uint64_t *words) {
    const HandOff *hand_off = hand_off_at(words[word]);
    if (!hand_off || hand_off->start != words[word] || hand_off->count > UINT32_MAX) return 1;
    bool is_told = has_known_reads(kernel) ? reads_elements(kernel, word, words, hand_off->count)
                                           : holds_number((const char *)words, kernel->size, hand_off->count);
    return is_told ? hand_off->size : 1;
}

static int by_address(const void *one, const void *other) {
    uintptr_t left = ((const Pointer *)one)->address, right = ((const Pointer *)other)->address;
    return (left > right) - (left < right);
}

static void share_out_room(Launch *launch) {
    qsort(launch->pointers, launch->count, sizeof(Pointer), by_address);
    for (Pointer *each = launch->pointers; each + 1 < launch->pointers + launch->count; each++) {
        each->room = smaller(each->room, each[1].address - each->address);
        if (!each->room) each->is_repeated = each[1].is_repeated = true;
    }
}

bool read_launch(Launch *launch, Kernel *kernel, const LaunchConfig *config, void **values, void **extra) {
    static uint64_t words[MOST_PARAMETER_BYTES / 8];
    char *packed = (char *)words;
    if (!pack(packed, kernel, values, extra)) return false;
    confirm_layout(kernel, words);
    launch->count = 0;
    for (size_t i = 0; i < kernel->size / 8; i++) {
        const Word *word = &kernel->words[i];
        bool is_input = is_known_input(kernel, i, words, config);
        bool is_used = is_input || word->is_trusted || word->was_written;
        bool is_guessed = i - kernel->operands.first < kernel->operands.count;
        bool is_on_trial = !kernel->has_known_operands && kernel->measurements < TRIES_IN_STRUCTS;
        if (words[i] < LOWEST_ADDRESS || !(is_used || is_guessed || is_on_trial)) continue;
        Block block = block_at(words[i]);
        if (!block.size) continue;
        if (launch->count == MOST_POINTERS) {
            kernel->has_doubtful_words = true;
            break;
        }
        size_t column = is_input && kernel->lists.rows ? i % kernel->lists.columns : 0;
        launch->pointers[launch->count++] = (Pointer){
            .word = i - column, .address = words[i], .room = block.start + block.size - words[i],
            .read_size = read_size(kernel, i, words), .is_pinned = block.is_pinned, .is_input = is_input};
    }
    share_out_room(launch);
    uint64_t identity[] = {kernel->handle, kernel_era, launch->count};
    launch->key = hashed(0, identity, sizeof identity);
    launch->key = hashed(launch->key, config->grid_and_block, sizeof config->grid_and_block);
    launch->key = hashed(launch->key, packed, kernel->size);
    return true;
}
