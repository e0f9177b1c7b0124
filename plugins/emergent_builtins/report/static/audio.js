// Decodes, plays and draws the recordings that serialize_recording() embedded.
const decodedFiles = new Map();

// Returns the samples of one word. The impulse in the file's preamble gives the codec's delay.
async function decodeWord(recording, wordIndex) {
  const file = recording.files[Math.floor(wordIndex / recording.wordsPerFile)];
  if (!decodedFiles.has(file)) {
    const bytes = Uint8Array.from(atob(file), (character) => character.charCodeAt(0));
    decodedFiles.set(file, new OfflineAudioContext(1, 1, recording.sampleRate).decodeAudioData(bytes.buffer));
  }
  const samples = (await decodedFiles.get(file)).getChannelData(0);
  const preamble = samples.subarray(0, recording.preambleSamples).map(Math.abs);
  const delay = preamble.indexOf(Math.max(...preamble)) - recording.clickOffset;
  const start = delay + recording.preambleSamples + (wordIndex % recording.wordsPerFile) * recording.samplesPerWord;
  return samples.slice(start, start + recording.samplesPerWord - recording.gapSamples);
}

let audioContext, audioSource;

// Stops the current playback, plays one word, and highlights its card until it ends.
async function playWord(recording, wordIndex, card) {
  audioContext ??= new AudioContext();
  const samples = await decodeWord(recording, wordIndex);
  const buffer = audioContext.createBuffer(1, samples.length, recording.sampleRate);
  buffer.copyToChannel(samples, 0);
  audioSource?.stop();
  audioSource = new AudioBufferSourceNode(audioContext, { buffer });
  audioSource.onended = () => card.classList.remove("playing");
  audioSource.connect(audioContext.destination);
  audioSource.start();
  card.classList.add("playing");
}

// Returns the power of a frame at one frequency in dB, by the Goertzel algorithm.
function computePowerDb(frame, frequency, sampleRate) {
  const coefficient = 2 * Math.cos((2 * Math.PI * frequency) / sampleRate);
  let current = 0, previous = 0;
  for (const sample of frame) {
    const next = sample + coefficient * current - previous;
    previous = current;
    current = next;
  }
  return 10 * Math.log10(Math.max(current * current + previous * previous - coefficient * current * previous, 1e-9));
}

// Draws a wide-band spectrogram, which resolves formants: 8 ms Hann windows, up to 4 kHz, with a range of 55 dB.
function drawSpectrogram(canvas, samples, sampleRate) {
  const { width, height } = canvas;
  const frameLength = Math.round(0.008 * sampleRate);
  const levels = new Float32Array(width * height);
  for (let x = 0; x < width; x++) {
    const start = Math.floor((x * (samples.length - frameLength)) / width);
    const frame = samples.slice(start, start + frameLength).map((sample, index) => sample * Math.sin((Math.PI * index) / frameLength) ** 2);
    for (let y = 0; y < height; y++) levels[y * width + x] = computePowerDb(frame, 4000 * (1 - y / height), sampleRate);
  }
  const maxLevel = levels.reduce((maximum, level) => Math.max(maximum, level), -30);
  const image = new ImageData(width, height);
  levels.forEach((level, pixel) => {
    const intensity = Math.max(0, 1 + (level - maxLevel) / 55);
    const red = 16 + 330 * intensity ** 1.5;
    const green = 18 + 230 * intensity ** 3;
    const blue = 48 + 330 * intensity * (1 - intensity) + 110 * intensity ** 6;
    image.data.set([red, green, blue, 255], 4 * pixel);
  });
  canvas.getContext("2d").putImageData(image, 0, 0);
}
