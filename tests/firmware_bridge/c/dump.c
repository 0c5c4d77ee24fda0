/* Decodes the file `in` and writes every field to `out`, each as four bytes.
 * It also runs on a bare Cortex-M, where QEMU's semihosting stands in for the files. */
#include "gazed.h"

#ifdef __thumb__
static int host(int operation, const void *arguments) {
    register int r0 __asm__("r0") = operation;
    register const void *r1 __asm__("r1") = arguments;
    __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}
static int call(int operation, int a, int b, int c) {
    int arguments[] = {a, b, c};
    return host(operation, arguments);
}
static int in, out;
static void begin(void) {
    in = call(1, (int)"in", 1, 2);
    out = call(1, (int)"out", 5, 3);
}
static bool get(uint8_t *byte) { return call(6, in, (int)byte, 1) == 0; }
static void put(const void *bytes, int length) { call(5, out, (int)bytes, length); }
int main(void);
void reset(void) {
    main();
    host(0x18, (void *)0x20026);
}
__attribute__((section(".vectors"))) void (*const vectors[])(void) = {(void (*)(void))0x20004000, reset};
#else
#include <stdio.h>
static FILE *in, *out;
static void begin(void) {
    in = fopen("in", "rb");
    out = fopen("out", "wb");
}
static bool get(uint8_t *byte) { return fread(byte, 1, 1, in) == 1; }
static void put(const void *bytes, int length) { fwrite(bytes, 1, (size_t)length, out); }
#endif

static void whole(uint32_t value) { put(&value, 4); }
static void real(float value) { put(&value, 4); }

static void dump_eye(const gazed_eye *eye) {
    whole(eye->state), whole(eye->has_centre), whole(eye->has_ellipse);
    real(eye->x), real(eye->y), real(eye->major), real(eye->minor);
    real(eye->angle_deg), real(eye->confidence);
}

static void dump_sample(const gazed_sample *sample) {
    whole(GAZED_SAMPLE), whole(sample->sequence), put(&sample->capture_ns, 8);
    whole(sample->latency_us), whole(sample->scene_frame);
    whole(sample->valid), whole(sample->reason), whole(sample->lost_cameras);
    real(sample->gaze_x), real(sample->gaze_y), real(sample->confidence);
    dump_eye(&sample->left), dump_eye(&sample->right);
}

static void dump_channels(const gazed_decoder *decoder) {
    uint8_t whose, code;
    float value;
    for (whose = GAZED_BOTH; whose <= GAZED_RIGHT; whose++)
        for (code = 1; code <= GAZED_CHANNELS_END; code++)
            if (gazed_channel(decoder, whose, code, &value)) whole(code), whole(whose), real(value);
    whole(0);
}

static void dump_reply(const gazed_reply *reply) {
    const char *letter = reply->message;
    uint8_t command[GAZED_COMMAND_BYTES];
    whole(GAZED_REPLY), whole(reply->action), whole(reply->request), whole(reply->outcome);
    whole(reply->calibrated), whole(reply->busy), whole(reply->recording);
    real(reply->accuracy_deg);
    gazed_command(command, reply->action, reply->request, reply->busy ? 9 : 0);
    put(command, sizeof command);
    do put(letter, 1);
    while (*letter++);
}

static void dump_surface(const gazed_surface *surface) {
    const char *letter = surface->name;
    whole(GAZED_SURFACE), whole(surface->sequence), real(surface->x), real(surface->y);
    whole(surface->inside), whole(surface->fixation_ms);
    do put(letter, 1);
    while (*letter++);
}

int main(void) {
    static gazed_decoder decoder;
    uint8_t byte;
    begin();
    while (get(&byte)) {
        gazed_type type = gazed_feed(&decoder, byte);
        if (type == GAZED_SAMPLE) dump_sample(&decoder.sample), dump_channels(&decoder);
        if (type == GAZED_SURFACE) dump_surface(&decoder.surface);
        if (type == GAZED_REPLY) dump_reply(&decoder.reply);
    }
    whole(GAZED_NOTHING), whole(decoder.lost), whole(decoder.damaged);
    return 0;
}
