// Lights the LED while the wearer looks at the left half of the scene. A button between pin 2 and
// ground calibrates the headset or, once it is calibrated, recentres it.
// Copy gazed.h into this folder. On a board with a second UART, use Serial1 for HEADSET.
#include "gazed.h"

#define HEADSET Serial

const int BUTTON_PIN = 2;
const float SCENE_WIDTH_PX = 1280;
const unsigned long STALE_MS = 100, DEBOUNCE_MS = 50;

gazed_decoder decoder;
unsigned long lastSampleMs, lastPressedMs;
bool calibrated;
uint8_t request;

void send(uint8_t action) {
  uint8_t bytes[GAZED_COMMAND_BYTES];
  gazed_command(bytes, action, ++request, 0);
  HEADSET.write(bytes, sizeof bytes);
}

void setup() {
  pinMode(LED_BUILTIN, OUTPUT);
  pinMode(BUTTON_PIN, INPUT_PULLUP);
  HEADSET.begin(115200);
}

void loop() {
  const gazed_sample &sample = decoder.sample;
  while (HEADSET.available()) {
    if (gazed_feed(&decoder, HEADSET.read()) != GAZED_SAMPLE) continue;
    lastSampleMs = millis();
    if (sample.valid || sample.reason == GAZED_UNCALIBRATED) calibrated = sample.valid;
  }

  // When the stream stops, its last sample must not count as the present.
  bool fresh = millis() - lastSampleMs < STALE_MS;
  digitalWrite(LED_BUILTIN, fresh && sample.valid && sample.gaze_x < SCENE_WIDTH_PX / 2);

  if (digitalRead(BUTTON_PIN) == LOW) {
    if (millis() - lastPressedMs > DEBOUNCE_MS) send(calibrated ? GAZED_RECENTRE : GAZED_CALIBRATE);
    lastPressedMs = millis();
  }
}
