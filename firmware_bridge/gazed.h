/* The gazed serial stream for microcontrollers: C99 or C++, no allocation, no C library.
 * The format is laid out in docs/wire-format.md. SPDX-License-Identifier: Apache-2.0
 *
 *     static gazed_decoder decoder;  // all zero is ready
 *     if (gazed_feed(&decoder, byte) == GAZED_SAMPLE && decoder.sample.valid)
 *         aim(decoder.sample.gaze_x, decoder.sample.gaze_y);
 */
#ifndef GAZED_H
#define GAZED_H

#include <stdbool.h>
#include <stdint.h>

#define GAZED_VERSION 1
#define GAZED_MAX_PACKET 128
#define GAZED_COMMAND_BYTES 9
#define GAZED_NO_SCENE_FRAME UINT32_C(0xFFFFFFFF)

typedef enum {
    GAZED_NOTHING, GAZED_SAMPLE, GAZED_COMMAND, GAZED_REPLY, GAZED_CHANNELS, GAZED_SURFACE
} gazed_type;
enum { GAZED_EYE_ABSENT, GAZED_EYE_OPEN, GAZED_EYE_MEDIUM, GAZED_EYE_CLOSED };
enum { GAZED_VALID, GAZED_CLOSED, GAZED_NO_PUPIL, GAZED_UNCALIBRATED, GAZED_CAMERA_LOST };
enum { GAZED_UNCHECKED = 5, GAZED_MISFIT };
enum { GAZED_LOST_LEFT = 1, GAZED_LOST_RIGHT = 2, GAZED_LOST_SCENE = 4 };
enum { GAZED_STATUS = 1, GAZED_CALIBRATE, GAZED_VALIDATE, GAZED_RECENTRE, GAZED_FINISH, GAZED_CANCEL };
enum { GAZED_ACCEPTED = 1, GAZED_REFUSED, GAZED_SUCCEEDED, GAZED_FAILED };
enum { GAZED_BOTH, GAZED_LEFT, GAZED_RIGHT }; /* whose channel it is */
enum { /* for gazed_channel, as in docs/channels.md */
    GAZED_APERTURE_PX = 1,
    GAZED_OPENNESS = 2,
    GAZED_IRIS_PX = 3,
    GAZED_ERROR_DEG = 4,
    GAZED_FINER_REASON = 5, /* GAZED_UNCHECKED or GAZED_MISFIT, when the reason is GAZED_UNCALIBRATED */
    GAZED_YAW_DEG = 8,
    GAZED_PITCH_DEG = 9,
    GAZED_PUPIL_MM = 10,
    GAZED_BALL_X = 11,
    GAZED_BALL_Y = 12,
    GAZED_BALL_PX = 13,
    GAZED_ORIGIN_X_MM = 14,
    GAZED_ORIGIN_Y_MM = 15,
    GAZED_ORIGIN_Z_MM = 16,
    GAZED_RAY_X = 17,
    GAZED_RAY_Y = 18,
    GAZED_RAY_Z = 19,
    GAZED_VERGENCE_DEG = 20,
    GAZED_POINT_X_MM = 21,
    GAZED_POINT_Y_MM = 22,
    GAZED_POINT_Z_MM = 23,
    GAZED_POINT_ERROR_MM = 24,
    GAZED_CHANNELS_END
};

typedef struct {
    uint8_t state; /* GAZED_EYE_... */
    bool has_centre, has_ellipse;
    float x, y, major, minor, angle_deg; /* in the eye camera's pixels */
    float confidence;
} gazed_eye;

typedef struct {
    uint32_t sequence;
    int64_t capture_ns;
    uint32_t latency_us, scene_frame;
    bool valid;
    uint8_t reason;       /* GAZED_VALID, or why there is no gaze */
    uint8_t lost_cameras; /* a sum of GAZED_LOST_... */
    float gaze_x, gaze_y; /* in scene pixels; NaN unless valid */
    float confidence;
    gazed_eye left, right;
} gazed_sample;

typedef struct {
    uint8_t action, request, outcome;
    bool calibrated, busy, recording;
    float accuracy_deg;  /* NaN if unknown */
    const char *message; /* UTF-8; good until the next gazed_feed */
} gazed_reply;

typedef struct {
    uint32_t sequence; /* of the sample that follows */
    float x, y;        /* in the surface's units, from its top left corner */
    uint16_t fixation_ms;
    bool inside;
    const char *name; /* good until the next gazed_feed */
} gazed_surface;

typedef struct {
    gazed_sample sample; /* the latest of each */
    gazed_reply reply;
    gazed_surface surface;
    uint32_t lost, damaged; /* samples missing from the sequence; packets rejected */

    /* Private. */
    uint8_t packet[GAZED_MAX_PACKET], length, block_left;
    bool in_packet, too_long, has_sample;
    uint32_t channels_sequence;
    uint8_t channels_known[GAZED_CHANNELS_END]; /* a bit for each of GAZED_BOTH to GAZED_RIGHT */
    float channels[GAZED_CHANNELS_END][3];
} gazed_decoder;

static inline uint16_t gazed_crc_(const uint8_t *bytes, uint8_t length) {
    uint16_t crc = 0xFFFF;
    while (length--) {
        uint16_t mixed = (uint16_t)((crc >> 8) ^ *bytes++);
        mixed = (uint16_t)(mixed ^ (mixed >> 4));
        crc = (uint16_t)((crc << 8) ^ (mixed << 12) ^ (mixed << 5) ^ mixed);
    }
    return crc;
}

static inline uint16_t gazed_u16_(const uint8_t *at) {
    return (uint16_t)(at[0] | (uint16_t)at[1] << 8);
}

static inline uint32_t gazed_u32_(const uint8_t *at) {
    return gazed_u16_(at) | (uint32_t)gazed_u16_(at + 2) << 16;
}

static inline float gazed_f32_(const uint8_t *at) {
    union { uint32_t bits; float value; } number;
    number.bits = gazed_u32_(at);
    return number.value;
}

static inline bool gazed_is_finite_(const uint8_t *at) {
    return (gazed_u16_(at + 2) & 0x7F80) != 0x7F80;
}

static inline void gazed_read_eye_(gazed_eye *eye, const uint8_t *at) {
    float step = (float)(1u << (at[0] >> 4)) * (1.0f / 256);
    eye->state = at[0] & 3;
    eye->has_centre = at[0] & 4;
    eye->has_ellipse = at[0] & 8;
    eye->x = step * (int16_t)gazed_u16_(at + 1);
    eye->y = step * (int16_t)gazed_u16_(at + 3);
    eye->major = step * (int16_t)gazed_u16_(at + 5);
    eye->minor = step * (int16_t)gazed_u16_(at + 7);
    eye->angle_deg = at[9] * (180.0f / 256);
    eye->confidence = at[10] * (1.0f / 255);
}

static inline bool gazed_read_sample_(gazed_decoder *decoder) {
    const uint8_t *at = decoder->packet;
    gazed_sample *sample = &decoder->sample;
    uint8_t reason;
    uint32_t skipped;
    if (decoder->length != 53 || (reason = at[28] & 15) > GAZED_CAMERA_LOST) return false;
    if (reason == GAZED_VALID && !(gazed_is_finite_(at + 19) && gazed_is_finite_(at + 23)))
        return false;

    skipped = gazed_u32_(at + 1) - sample->sequence - 1;
    if (decoder->has_sample && skipped >> 31 == 0) decoder->lost += skipped; /* else a restart */
    decoder->has_sample = true;

    sample->sequence = gazed_u32_(at + 1);
    sample->capture_ns = (int64_t)(gazed_u32_(at + 5) | (uint64_t)gazed_u32_(at + 9) << 32);
    sample->latency_us = (uint32_t)gazed_u16_(at + 13) * 10;
    sample->scene_frame = gazed_u32_(at + 15);
    sample->gaze_x = gazed_f32_(at + 19);
    sample->gaze_y = gazed_f32_(at + 23);
    sample->confidence = at[27] * (1.0f / 255);
    sample->valid = reason == GAZED_VALID;
    sample->reason = reason;
    sample->lost_cameras = at[28] >> 4 & 7;
    gazed_read_eye_(&sample->left, at + 29);
    gazed_read_eye_(&sample->right, at + 40);
    return true;
}

static inline bool gazed_read_reply_(gazed_decoder *decoder) {
    uint8_t *at = decoder->packet;
    gazed_reply *reply = &decoder->reply;
    if (decoder->length < 11 || at[1] < GAZED_STATUS || at[1] > GAZED_CANCEL) return false;
    if (at[3] < GAZED_ACCEPTED || at[3] > GAZED_FAILED) return false;
    reply->action = at[1];
    reply->request = at[2];
    reply->outcome = at[3];
    reply->calibrated = at[4] & 1;
    reply->busy = at[4] & 2;
    reply->recording = at[4] & 4;
    reply->accuracy_deg = gazed_f32_(at + 5);
    at[decoder->length - 2] = 0; /* the CRC has served, and makes room for the terminator */
    reply->message = (const char *)at + 9;
    return true;
}

static inline bool gazed_read_channels_(gazed_decoder *decoder) {
    const uint8_t *at = decoder->packet + 5, *end = decoder->packet + decoder->length - 2;
    uint32_t sequence = gazed_u32_(decoder->packet + 1);
    uint8_t code;
    if (decoder->length < 7 || (decoder->length - 7) % 5) return false;
    for (code = 0; code < GAZED_CHANNELS_END; code++)
        if (sequence != decoder->channels_sequence) decoder->channels_known[code] = 0;
    decoder->channels_sequence = sequence;
    for (; at < end; at += 5) {
        uint8_t whose = at[0] & 3;
        code = at[0] >> 2;
        if (code >= GAZED_CHANNELS_END || whose > GAZED_RIGHT || !gazed_is_finite_(at + 1)) continue;
        decoder->channels[code][whose] = gazed_f32_(at + 1);
        decoder->channels_known[code] = (uint8_t)(decoder->channels_known[code] | 1 << whose);
    }
    return true;
}

static inline bool gazed_read_surface_(gazed_decoder *decoder) {
    uint8_t *at = decoder->packet;
    gazed_surface *surface = &decoder->surface;
    if (decoder->length < 18 || !gazed_is_finite_(at + 5) || !gazed_is_finite_(at + 9)) return false;
    surface->sequence = gazed_u32_(at + 1);
    surface->x = gazed_f32_(at + 5);
    surface->y = gazed_f32_(at + 9);
    surface->fixation_ms = gazed_u16_(at + 13);
    surface->inside = at[15] & 1;
    at[decoder->length - 2] = 0;
    surface->name = (const char *)at + 16;
    return true;
}

static inline gazed_type gazed_read_packet_(gazed_decoder *decoder) {
    const uint8_t *at = decoder->packet;
    uint8_t body = (uint8_t)(decoder->length - 2);
    if (decoder->too_long || decoder->block_left || decoder->length < 3) return GAZED_NOTHING;
    if (gazed_crc_(at, body) != gazed_u16_(at + body)) return GAZED_NOTHING;
    if (at[0] == (GAZED_VERSION << 4 | GAZED_SAMPLE) && gazed_read_sample_(decoder))
        return GAZED_SAMPLE;
    if (at[0] == (GAZED_VERSION << 4 | GAZED_REPLY) && gazed_read_reply_(decoder))
        return GAZED_REPLY;
    if (at[0] == (GAZED_VERSION << 4 | GAZED_CHANNELS) && gazed_read_channels_(decoder))
        return GAZED_CHANNELS;
    if (at[0] == (GAZED_VERSION << 4 | GAZED_SURFACE) && gazed_read_surface_(decoder))
        return GAZED_SURFACE;
    return GAZED_NOTHING;
}

/* Takes one byte from the line. Returns GAZED_SAMPLE, GAZED_SURFACE or GAZED_REPLY when it
 * completes one. */
static inline gazed_type gazed_feed(gazed_decoder *decoder, uint8_t byte) {
    if (byte == 0) {
        gazed_type type = gazed_read_packet_(decoder);
        if (decoder->in_packet && type == GAZED_NOTHING) decoder->damaged++;
        decoder->length = decoder->block_left = 0;
        decoder->in_packet = decoder->too_long = false;
        return type == GAZED_CHANNELS ? GAZED_NOTHING : type;
    }
    /* COBS: each block starts with its length, which after the first also stands for a zero. */
    if (decoder->block_left) {
        decoder->block_left--;
    } else {
        decoder->block_left = (uint8_t)(byte - 1);
        byte = 0;
    }
    if (!decoder->in_packet) decoder->in_packet = true;
    else if (decoder->length == GAZED_MAX_PACKET) decoder->too_long = true;
    else decoder->packet[decoder->length++] = byte;
    return GAZED_NOTHING;
}

/* Call it when gazed_feed has returned GAZED_SAMPLE. Returns whether that sample has the channel:
 *
 *     if (gazed_channel(&decoder, GAZED_RIGHT, GAZED_OPENNESS, &openness)) ...
 */
static inline bool gazed_channel(const gazed_decoder *decoder, uint8_t whose, uint8_t code,
                                 float *value) {
    if (decoder->channels_sequence != decoder->sample.sequence) return false;
    if (code >= GAZED_CHANNELS_END || whose > GAZED_RIGHT) return false;
    if (!(decoder->channels_known[code] >> whose & 1)) return false;
    *value = decoder->channels[code][whose];
    return true;
}

/* Fills `out` with the bytes to send. Replies repeat `request`. `points` is 5 or 9 for a marker
 * that steps across a screen, and otherwise 0. */
static inline void gazed_command(uint8_t out[GAZED_COMMAND_BYTES], uint8_t action,
                                 uint8_t request, uint8_t points) {
    uint8_t index, next_zero = 8;
    uint16_t crc;
    out[0] = out[1] = out[8] = 0; /* the first zero ends any noise that came before */
    out[2] = GAZED_VERSION << 4 | GAZED_COMMAND;
    out[3] = action;
    out[4] = request;
    out[5] = points;
    crc = gazed_crc_(out + 2, 4);
    out[6] = (uint8_t)crc;
    out[7] = (uint8_t)(crc >> 8);
    for (index = 7; index > 0; index--) {
        if (out[index] == 0) {
            out[index] = (uint8_t)(next_zero - index);
            next_zero = index;
        }
    }
}

#endif
