// As much of an Arduino as the example needs. Its serial port is standard input and output.
#include <cstdint>
#include <cstdio>

enum { LOW = 0, OUTPUT, INPUT_PULLUP, LED_BUILTIN = 13 };
static unsigned long now = 1000;
static int button = 1;

static unsigned long millis() { return now; }
static void pinMode(int, int) {}
static int digitalRead(int) { return button; }
static void digitalWrite(int, int level) { fprintf(stderr, "%d", level); }

static struct {
  void begin(long) {}
  bool available() { return ungetc(getchar(), stdin) != EOF; }
  int read() { return getchar(); }
  void write(const uint8_t *bytes, size_t length) { fwrite(bytes, 1, length, stdout); }
} Serial;

#include "arduino/gaze_button/gaze_button.ino"

int main() {
  setup();
  loop();
  button = LOW;
  for (int held = 0; held < 3; held++) now += 40, loop();
}
