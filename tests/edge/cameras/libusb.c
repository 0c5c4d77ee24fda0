/* Stands in for libusb under the real libuvc: one USB 2 hub with the cameras of usb_bus.py.
 *
 * Each camera asks for the largest packets, as most do, and sends its folder's frame.jpg. It notes
 * its share of the bus in the file `reserved`, and every request to set something in `requests`.
 */
#include <libusb-1.0/libusb.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SOCKETS = 4, BUS_BYTES = 6000, ASKED_BYTES = 3072, HEADER = 2, QUEUE = 256 };

struct libusb_device { int address; };
static struct libusb_device devices[SOCKETS + 1];
static int opened;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct libusb_transfer *queue[QUEUE];
static unsigned submitted, finished;
static volatile int cancelled;

static FILE *file(int address, const char *name, const char *mode) {
    char path[4096];
    snprintf(path, sizeof path, "%s/1-1.%d/%s", getenv("USB_DEVICES"), address, name);
    return fopen(path, mode);
}

static int load(int address, const char *name, void *data, int room) {
    FILE *from = file(address, name, "rb");
    int length = from ? fread(data, 1, room, from) : 0;
    if (from) fclose(from);
    return length;
}

static int exists(int address, const char *name) { char byte; return load(address, name, &byte, 1); }

static int reserve(int bytes) {
    int total = bytes;
    for (int address = 1; address <= SOCKETS; address++) {
        char text[16] = "";
        load(address, "reserved", text, sizeof text - 1);
        if (address != opened) total += atoi(text);
    }
    if (bytes && total > BUS_BYTES) return LIBUSB_ERROR_OTHER; /* its word for ENOSPC */
    FILE *to = file(opened, "reserved", "w");
    if (to) fprintf(to, "%d", bytes), fclose(to);
    return 0;
}

ssize_t libusb_get_device_list(libusb_context *context, libusb_device ***list) {
    int count = 0;
    *list = calloc(SOCKETS + 1, sizeof **list);
    for (int address = 1; address <= SOCKETS; address++) {
        devices[address].address = address;
        if (exists(address, "descriptors")) (*list)[count++] = &devices[address];
    }
    return count;
}

int libusb_get_config_descriptor(libusb_device *device, uint8_t index,
                                 struct libusb_config_descriptor **result) {
    unsigned char *data = malloc(4096), *end = data + load(device->address, "descriptors", data, 4096);
    struct libusb_config_descriptor *config = *result = calloc(1, sizeof *config);
    struct libusb_interface *interfaces = calloc(4, sizeof *interfaces);
    struct libusb_interface_descriptor *settings = calloc(64, sizeof *settings), *last = NULL;
    config->interface = interfaces;
    for (; data < end; data += data[0]) {
        if (data[1] == LIBUSB_DT_INTERFACE) {
            last = settings + 16 * data[2] + data[3];
            memcpy(last, data, LIBUSB_DT_INTERFACE_SIZE);
            last->extra = data + data[0];
            interfaces[data[2]] = (struct libusb_interface){last - data[3], data[3] + 1};
            config->bNumInterfaces = data[2] + 1;
        } else if (data[1] == LIBUSB_DT_ENDPOINT) {
            last->endpoint = memcpy(calloc(1, sizeof *last->endpoint), data, LIBUSB_DT_ENDPOINT_SIZE);
        } else if (last) {
            last->extra_length += data[0];
        }
    }
    return 0;
}

int libusb_open(libusb_device *device, libusb_device_handle **handle) {
    opened = device->address;
    *handle = (libusb_device_handle *)device;
    return exists(opened, "forbidden") ? LIBUSB_ERROR_ACCESS : 0;
}

int libusb_set_interface_alt_setting(libusb_device_handle *handle, int number, int setting) {
    struct libusb_config_descriptor *config;
    libusb_get_config_descriptor((libusb_device *)handle, 0, &config);
    int size = setting ? config->interface[number].altsetting[setting].endpoint->wMaxPacketSize : 0;
    return reserve((size & 0x7ff) * (1 + (size >> 11)));
}

int libusb_control_transfer(libusb_device_handle *handle, uint8_t type, uint8_t request,
                            uint16_t value, uint16_t index, unsigned char *data, uint16_t length,
                            unsigned timeout) {
    static unsigned char probe[34];
    int unit = index >> 8, selector = value >> 8;
    if (unit && selector == 8) return LIBUSB_ERROR_PIPE; /* these cameras have no sharpness */
    if (type & LIBUSB_ENDPOINT_IN) {
        uint32_t sizes[] = {1 << 20, ASKED_BYTES}, limit = request == 0x83 ? 500 : 0;
        memcpy(probe + 18, sizes, sizeof sizes);
        memcpy(data, unit ? (void *)&limit : probe, length);
        return length;
    }
    if (!unit) memcpy(probe, data, length);
    FILE *to = file(opened, "requests", "a");
    fprintf(to, "%d %d ", unit, selector);
    for (int at = 0; at < length; at++) fprintf(to, "%02x", data[at]);
    fprintf(to, "\n"), fclose(to);
    return length;
}

int libusb_submit_transfer(struct libusb_transfer *transfer) {
    pthread_mutex_lock(&lock);
    queue[submitted++ % QUEUE] = transfer;
    pthread_mutex_unlock(&lock);
    return 0;
}

/* One payload: its header has the frame's parity, and tells whether the frame ends with it. */
static int fill(unsigned char *packet, int room) {
    static unsigned char jpeg[1 << 20];
    static int length, sent, parity;
    if (sent == length) length = load(opened, "frame.jpg", jpeg, sizeof jpeg), sent = 0, parity ^= 1;
    int count = length - sent < room - HEADER ? length - sent : room - HEADER;
    memcpy(packet + HEADER, jpeg + sent, count);
    sent += count;
    packet[0] = HEADER, packet[1] = 0x80 | parity | (sent == length) << 1;
    return HEADER + count;
}

int libusb_handle_events_completed(libusb_context *context, int *completed) {
    usleep(cancelled ? 100 : 4000);
    if (!exists(opened, "descriptors")) return 0; /* pulled out: at worst, nothing ever returns */
    pthread_mutex_lock(&lock);
    struct libusb_transfer *transfer = finished < submitted ? queue[finished++ % QUEUE] : NULL;
    pthread_mutex_unlock(&lock);
    if (!transfer) return 0;
    transfer->status = cancelled ? LIBUSB_TRANSFER_CANCELLED : LIBUSB_TRANSFER_COMPLETED;
    if (!transfer->num_iso_packets) transfer->actual_length = fill(transfer->buffer, transfer->length);
    for (int index = 0, ended = 0; index < transfer->num_iso_packets; index++) {
        struct libusb_iso_packet_descriptor *packet = &transfer->iso_packet_desc[index];
        unsigned char *data = libusb_get_iso_packet_buffer_simple(transfer, index);
        packet->actual_length = ended ? 0 : fill(data, packet->length);
        ended = ended || data[1] & 2;
    }
    transfer->callback(transfer);
    return 0;
}

struct libusb_transfer *libusb_alloc_transfer(int packets) {
    return calloc(1, sizeof(struct libusb_transfer) + packets * sizeof(struct libusb_iso_packet_descriptor));
}
int libusb_cancel_transfer(struct libusb_transfer *transfer) { cancelled = 1; return 0; }
int libusb_attach_kernel_driver(libusb_device_handle *handle, int number) {
    FILE *to = file(opened, "given_back", "w");
    return to ? fclose(to) : LIBUSB_ERROR_NO_DEVICE;
}
int libusb_get_device_descriptor(libusb_device *device, struct libusb_device_descriptor *result) {
    memset(result, 0, sizeof *result);
    return 0;
}
uint8_t libusb_get_bus_number(libusb_device *device) { return 1; }
uint8_t libusb_get_device_address(libusb_device *device) { return device->address; }
libusb_device *libusb_ref_device(libusb_device *device) { return device; }
int libusb_init(libusb_context **context) { *context = (libusb_context *)devices; return 0; }
int libusb_detach_kernel_driver(libusb_device_handle *handle, int number) { return 0; }
int libusb_claim_interface(libusb_device_handle *handle, int number) { return 0; }
int libusb_release_interface(libusb_device_handle *handle, int number) { return 0; }
int libusb_get_string_descriptor_ascii(libusb_device_handle *handle, uint8_t index,
                                       unsigned char *data, int length) { return 0; }
int libusb_get_ss_endpoint_companion_descriptor(libusb_context *context,
        const struct libusb_endpoint_descriptor *endpoint,
        struct libusb_ss_endpoint_companion_descriptor **result) { return LIBUSB_ERROR_NOT_FOUND; }
void libusb_free_ss_endpoint_companion_descriptor(struct libusb_ss_endpoint_companion_descriptor *it) {}
void libusb_free_transfer(struct libusb_transfer *transfer) {}
void libusb_free_config_descriptor(struct libusb_config_descriptor *config) {}
void libusb_free_device_list(libusb_device **list, int unref) {}
void libusb_unref_device(libusb_device *device) {}
void libusb_close(libusb_device_handle *handle) {}
void libusb_exit(libusb_context *context) {}
