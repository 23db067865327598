/* Every driver call that is followed, by the name that CUPTI gives it, less any "_ptsz" or "_ptds". */
#include "shared.h"

static void lose_contexts(bool still_exist) {
    forget_memory(0, UINTPTR_MAX);
    forget_kernels(NULL);
    clear_samplers(still_exist);
    clear_waits(true);
    clear_streams(still_exist);
}

/* A context takes its streams, events and memory with it. That is rare enough to begin afresh. */
static void before_context_ends(Call *call) { lose_contexts(true); }

static void after_context_release(Call *call) {
    unsigned flags;
    int is_active = 1;
    cuda.cuDevicePrimaryCtxGetState(*(const int *)call->words, &flags, &is_active);
    if (!is_active) lose_contexts(false);
}

#define ON_STREAM(name, exit, stream_at) {name, NULL, exit, stream_at, 0}
#define WAIT_FOR(name, enter, stream_at) {name, enter, host_learns, stream_at, 0}
#define BEFORE(name, enter, flags) {name, enter, NULL, NO_STREAM, flags}
#define AFTER(name, exit) {name, NULL, exit, NO_STREAM, 0}
#define SYNC(name, exit, flags) {name, NULL, exit, NO_STREAM, TOUCHES_MEMORY | SYNCHRONOUS | (flags)}
#define ASYNC(name, exit, stream_at, flags) {name, NULL, exit, stream_at, TOUCHES_MEMORY | (flags)}
#define LAUNCH(name, enter) {name, enter, after_launch, NO_STREAM, TOUCHES_MEMORY | IS_LAUNCH}
#define FREEING(name) {name, before_free, host_learns, NO_STREAM, TOUCHES_MEMORY}

const Entry entries[] = {
    LAUNCH("cuLaunchKernel", before_launch),
    LAUNCH("cuLaunchCooperativeKernel", before_launch),
    LAUNCH("cuLaunchKernelEx", before_launch_with_config),
    ASYNC("cuGraphLaunch", launch_graph, 1, 0),
    ASYNC("cuGraphUpload", upload_graph, 1, 0),
    BEFORE("cuGraphExecDestroy", destroy_event, 0),
    ASYNC("simulator_launch", launch_declared, 0, IS_LAUNCH | COUNTS_WHEN_NESTED),
    ASYNC("simulator_launch_unrun", launch_unknown, 1, IS_LAUNCH),
    BEFORE("cuModuleUnload", forget_kernels, 0),
    BEFORE("cuLibraryUnload", forget_kernels, 0),

    SYNC("cuMemcpy", copy, 0),
    SYNC("cuMemcpyHtoD_v2", copy, 0),
    SYNC("cuMemcpyDtoH_v2", copy, 0),
    SYNC("cuMemcpyDtoD_v2", copy, 0),
    SYNC("cuMemcpyPeer", copy, PEER),
    SYNC("cuMemcpy2D_v2", copy_rows, 0),
    SYNC("cuMemcpy2DUnaligned_v2", copy_rows, 0),
    SYNC("cuMemcpy3D_v2", copy_unknown, 0),
    SYNC("cuMemcpy3DPeer", copy_unknown, 0),
    SYNC("cuMemcpyAtoH_v2", copy_unknown, 0),
    SYNC("cuMemcpyHtoA_v2", copy_unknown, 0),
    SYNC("cuMemcpyAtoD_v2", copy_unknown, 0),
    SYNC("cuMemcpyDtoA_v2", copy_unknown, 0),
    ASYNC("cuMemcpyAsync", copy, 3, 0),
    ASYNC("cuMemcpyHtoDAsync_v2", copy, 3, 0),
    ASYNC("cuMemcpyDtoHAsync_v2", copy, 3, 0),
    ASYNC("cuMemcpyDtoDAsync_v2", copy, 3, 0),
    ASYNC("cuMemcpyPeerAsync", copy, 5, PEER),
    ASYNC("cuMemcpy2DAsync_v2", copy_rows, 1, 0),
    ASYNC("cuMemcpy3DAsync_v2", copy_unknown, 1, 0),
    ASYNC("cuMemcpy3DPeerAsync", copy_unknown, 1, 0),
    ASYNC("cuMemcpyAtoHAsync_v2", copy_unknown, 4, 0),
    ASYNC("cuMemcpyHtoAAsync_v2", copy_unknown, 4, 0),
    ASYNC("cuMemcpyBatchAsync", copy_unknown, 8, 0),
    ASYNC("cuMemcpyBatchAsync_v2", copy_unknown, 7, 0),
    ASYNC("cuMemcpy3DBatchAsync", copy_unknown, 4, 0),
    ASYNC("cuMemcpy3DBatchAsync_v2", copy_unknown, 3, 0),

    SYNC("cuMemsetD8_v2", fill, 0),
    SYNC("cuMemsetD16_v2", fill, BY_2_BYTES),
    SYNC("cuMemsetD32_v2", fill, BY_4_BYTES),
    SYNC("cuMemsetD2D8_v2", fill_rows, 0),
    SYNC("cuMemsetD2D16_v2", fill_rows, BY_2_BYTES),
    SYNC("cuMemsetD2D32_v2", fill_rows, BY_4_BYTES),
    ASYNC("cuMemsetD8Async", fill, 3, 0),
    ASYNC("cuMemsetD16Async", fill, 3, BY_2_BYTES),
    ASYNC("cuMemsetD32Async", fill, 3, BY_4_BYTES),
    ASYNC("cuMemsetD2D8Async", fill_rows, 5, 0),
    ASYNC("cuMemsetD2D16Async", fill_rows, 5, BY_2_BYTES),
    ASYNC("cuMemsetD2D32Async", fill_rows, 5, BY_4_BYTES),
    ASYNC("cuStreamWriteValue32_v2", write_value, 0, 0),
    ASYNC("cuStreamWriteValue64_v2", write_value, 0, 0),

    ASYNC("cuMemAllocAsync", allocate_on_stream, 2, 0),
    ASYNC("cuMemAllocFromPoolAsync", allocate_on_stream, 3, 0),
    FREEING("cuMemFree_v2"),
    FREEING("cuMemFreeHost"),
    FREEING("cuMemHostUnregister"),
    FREEING("cuIpcCloseMemHandle"),
    BEFORE("cuMemUnmap", before_unmap, TOUCHES_MEMORY),
    {"cuMemFreeAsync", free_on_stream, NULL, 1, TOUCHES_MEMORY},

    ON_STREAM("cuEventRecord", record_event, 1),
    ON_STREAM("cuEventRecordWithFlags", record_event, 1),
    ON_STREAM("cuStreamWaitEvent", wait_for_event, 0),
    ON_STREAM("cuStreamWaitValue32", wait_for_unknown, 0),
    ON_STREAM("cuStreamWaitValue64", wait_for_unknown, 0),
    ON_STREAM("cuStreamWaitValue32_v2", wait_for_unknown, 0),
    ON_STREAM("cuStreamWaitValue64_v2", wait_for_unknown, 0),
    ON_STREAM("cuStreamBatchMemOp_v2", wait_for_unknown, 0),
    ON_STREAM("cuWaitExternalSemaphoresAsync", wait_for_unknown, 3),
    AFTER("cuCtxRecordEvent", record_context),
    AFTER("cuGreenCtxRecordEvent", record_context),
    AFTER("cuCtxWaitEvent", context_waits),
    AFTER("cuGreenCtxWaitEvent", context_waits),
    BEFORE("cuEventDestroy_v2", destroy_event, 0),
    {"cuLaunchHostFunc", before_host_function, after_host_function, 0, TOUCHES_MEMORY},
    {"cuStreamAddCallback", before_host_function, after_host_function, 0, TOUCHES_MEMORY},

    WAIT_FOR("cuStreamSynchronize", await_stream, 0),
    WAIT_FOR("cuStreamQuery", await_stream, 0),
    WAIT_FOR("cuEventSynchronize", await_event, NO_STREAM),
    WAIT_FOR("cuEventQuery", await_event, NO_STREAM),
    WAIT_FOR("cuEventElapsedTime", await_both_events, NO_STREAM),
    WAIT_FOR("cuEventElapsedTime_v2", await_both_events, NO_STREAM),
    WAIT_FOR("cuCtxSynchronize", await_device, NO_STREAM),
    WAIT_FOR("cuCtxSynchronize_v2", await_device, NO_STREAM),

    {"cuStreamBeginCapture_v2", begin_capture, count_captures, 0, EXITS_ON_FAILURE},
    {"cuStreamBeginCaptureToGraph", begin_capture, count_captures, 0, EXITS_ON_FAILURE},
    {"cuStreamEndCapture", note_whether_capturing, count_captures, 0, EXITS_ON_FAILURE},
    {"cuStreamDestroy_v2", end_stream, NULL, 0, 0},
    BEFORE("cuCtxDestroy_v2", before_context_ends, 0),
    BEFORE("cuDevicePrimaryCtxReset", before_context_ends, 0),
    BEFORE("cuDevicePrimaryCtxReset_v2", before_context_ends, 0),
    AFTER("cuDevicePrimaryCtxRelease", after_context_release),
    AFTER("cuDevicePrimaryCtxRelease_v2", after_context_release),
    {0},
};
