"""Encodes recordings for the lexicon's page, as MP3: the only compressed format that all browsers decode."""

import base64
from typing import Any

import lameenc
import numpy as np
import soxr

from emergent_builtins.report.audio.recordings import Recording

WORDS_PER_FILE = 50
"""This trades the fixed cost of each file against the latency of decoding a whole file to play one word."""
SAMPLE_RATE = 16_000
PEAK_AMPLITUDE = 0.8
GAP_SAMPLES = 640
"""The silence after each word."""
PREAMBLE_SAMPLES, CLICK_OFFSET = 4096, 512
"""Each file starts with a silent preamble that has an impulse at this offset.

audio.js locates the impulse to measure the codec's delay, which differs between browsers.
"""


def serialize_recording(recording: Recording) -> dict[str, Any]:
    """Return the JSON data that audio.js and lexicon.js play and display. Each word is peak-normalized."""
    waveforms = recording.waveforms
    if recording.sample_rate != SAMPLE_RATE:
        waveforms = np.stack([soxr.resample(samples, recording.sample_rate, SAMPLE_RATE) for samples in waveforms])
    waveforms = PEAK_AMPLITUDE * waveforms / np.abs(waveforms).max(1, keepdims=True).clip(1e-9)
    waveforms = np.pad(waveforms, [(0, 0), (0, GAP_SAMPLES)])
    starts = range(0, len(waveforms), WORDS_PER_FILE)
    return {
        "condition": recording.condition,
        "tag": recording.tag,
        "sampleRate": SAMPLE_RATE,
        "samplesPerWord": waveforms.shape[1],
        "gapSamples": GAP_SAMPLES,
        "preambleSamples": PREAMBLE_SAMPLES,
        "clickOffset": CLICK_OFFSET,
        "wordsPerFile": WORDS_PER_FILE,
        "files": [_encode_mp3(waveforms[start : start + WORDS_PER_FILE].ravel()) for start in starts],
        "answers": recording.answers,
        "transcripts": recording.transcripts,
    }


def _encode_mp3(samples: np.ndarray) -> str:
    """Return the preamble and ``samples`` as a base64 MP3 file."""
    # soundfile has the same encoder, but not its fast quality setting, which takes a quarter of the time.
    encoder = lameenc.Encoder()
    encoder.set_channels(1)
    encoder.set_in_sample_rate(SAMPLE_RATE)
    encoder.set_out_sample_rate(SAMPLE_RATE)
    encoder.set_bit_rate(24)
    encoder.set_quality(7)
    preamble = np.zeros(PREAMBLE_SAMPLES)
    preamble[CLICK_OFFSET] = PEAK_AMPLITUDE
    pcm = (np.concatenate([preamble, samples]) * 2**15).astype("<i2")
    return base64.b64encode(encoder.encode(pcm.tobytes()) + encoder.flush()).decode()
