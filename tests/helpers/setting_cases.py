"""The context and the value with which tests/integration/test_settings.py tests each built-in setting.

An experiment is given as overrides of `effects.SMALL`. In them, ``it`` stands for the table of the plugin under test.
"""

import effects

from emergent.config import population, schema
from emergent.sweeps import cells

# By kind: the key of the plugin's table, and the function that observes its effect.
KINDS = {
    "game": ("game", effects.observe_training),
    "encoder": ("speaker.encoder", effects.observe_training),
    "speaker": ("speaker", effects.observe_training),
    "channel": ("channel.it", effects.observe_channel_output),
    "listener": ("listener", effects.observe_training),
    "head": ("listener.head", effects.observe_training),
    "combiner": ("listener.combiner", effects.observe_training),
    "optimizer": ("optimizer", effects.observe_training),
    "metric": ("metrics.it", effects.observe_evaluation),
    "hook": ("hooks.it", effects.observe_run),
    "section": ("it", effects.observe_report_section),
    "executor": ("it", effects.observe_job_concurrency),
}
# The core's own tables: the settings class, the key, and the function that observes the effect.
CORE = {
    "run": (schema.Settings, "", effects.observe_run),
    "agent": (schema.AgentSettings, "agents.speaker", effects.observe_training),
    "channel": (schema.ChannelSettings, "channel", effects.observe_training),
    "condition": (schema.ConditionSettings, "conditions.it", effects.observe_channel_output),
    "evaluation": (schema.EvaluationSettings, "evaluation", effects.observe_evaluation),
    "population": (population.PopulationSettings, "population", effects.observe_training),
    "sweep": (cells.SweepSettings, "it", effects.observe_sweep_cells),
}


def configure_channel(*stages):
    """Return the overrides for a channel of `stages` that ends in features, and a listener that accepts them."""
    feature_stages = [] if {"mel", "mfcc", "lfcc"} & set(stages) else ["mel"]
    return {"channel.order": [*stages, *feature_stages], "listener.type": "lstm", "speaker.vocabulary": list("aiu")}


VOICE = ("vowels", "source_filter")
SMALL_GAME = {"game.attributes": 2, "game.values": 4}
WITH_DISTRACTORS = {"game.distractors": 2}
NOISY = {"channel.order": ["symbol_noise"]}
GRAPHS = {"game.type": "graph"}
IMAGES = {"game.type": "images", "game.shapes": 120, "game.size": 16, "game.split": "all", "game.distractors": 1}
IMAGE_ARRAYS = {"data.images": "images.npz", "it.array": "first", "it.shapes": 8000}
IMAGE_SETS = IMAGES | {"game.distractors": 7}
POPULATION = {"population.sizes": {"speaker": 2, "listener": 2}}
OBJECTS = {"game.type": "table", "data.meanings": "objects.csv", "game.columns": ["size", "shape"]}
DISTANCES = ("topsim", "bottleneck")
MEASURED = {"speaker.type": "linear", "evaluation.splits": ["train", "test"]}
FRAMES = configure_channel(*VOICE, "it") | {"channel.order": [*VOICE, "it"]}
ONE_VOWEL = {"speaker.type": "articulator", "speaker.max_length": 1, "optimizer.type": "backprop"}
ONE_VOWEL |= {"listener.type": "lstm", "game.attributes": 1, "game.split": "all", "evaluation.splits": ["all"]}
TEAM = {"game.type": "particles", "game.scenario": "reference", "game.steps": 4, "optimizer.type": "reinforce"}
RELAY = {"game.type": "team_cases:Relay", "optimizer.type": "reinforce"}
COUNTDOWN = {"type": "team_cases:CountdownEnvironment"}
ITERATED = {"it.every": 2, "it.replace": ["speaker"], "it.imitation_steps": 3}

# The overrides that a kind, a plugin or one setting requires. The more specific entry takes precedence.
CONTEXT_OVERRIDES = {
    "game.graph_files": {"data.graphs": "graphs"},
    "game.graph_files.validation": {"it.named_splits": False},
    "game.graph_files.test": {"it.named_splits": False},
    "game.graph_files.split_seed": {"it.named_splits": False},
    "game.graph.parts": {"it.depth": 2, "it.attributes": 2},
    "game.graph.arrangements": {"it.depth": 2, "it.attributes": 2},
    "game.graph.differ": {"it.split": "all"},
    "game.attributes.differ": WITH_DISTRACTORS,
    "game.attributes.tune_on": {"it.split": "auersperger", "it.attributes": 2, "it.values": 6},
    "game.table": {"data.meanings": "objects.csv"},
    "game.table.header": {"data.meanings": "pairs.csv", "it.header": True},
    "game.vectors": {"data.vectors": "vectors.csv", "it.distractors": 1},
    "game.vectors.error": {"it.distractors": 0},
    "game.vectors.array": {"data.vectors": "two.npz", "it.array": "first"},
    "game.vectors.named_splits": {"data.vectors": "parts.csv"},
    "game.colours": {"data.colours": "vectors.csv"},
    "game.colours.named_splits": {"data.colours": "parts.csv"},
    "game.colours.percentile": {"it.distractors": 1, "it.percentile": 20.0},
    "game.dialogue.at_once": {"it.questions": 2},
    "game.dialogue.describer_forgets": {"it.questions": 2},
    "game.navigation": {"optimizer.type": "reinforce", "agents.listener.optimizer.type": "reinforce"},
    "game.conflict": {"optimizer.type": "reinforce"},
    "game.particles": TEAM,
    "game.pettingzoo": {"it.environment": COUNTDOWN, "optimizer.type": "reinforce"},
    "combiner": RELAY,
    "channel.delay": TEAM | {"channel.order": ["it"], "listener.hidden": 8},
    "channel.erasure": {"channel.order": ["it"]},
    "channel.dru": {"channel.order": ["it"], "speaker.type": "continuous", "optimizer.type": "backprop"},
    "listener.linear.combiner": RELAY | {"listener.hidden": 8},
    "optimizer.ppo": TEAM | {"it.type": "ppo", "it.learning_rate": 0.03},
    "optimizer.dqn.discount": TEAM | {"it.type": "dqn"},
    "optimizer.reinforce.discount": TEAM,
    "game.zipf": {"it.meanings": 20},
    "game.images": IMAGES,
    **{f"game.images.{name}": {"it.split": "random"} for name in ("split", "validation", "test", "split_seed")},
    **{f"game.images.{name}": {"it.task": "augmented"} for name in ("crop", "flip", "jitter", "grey")},
    "game.images.array": IMAGE_ARRAYS,
    "game.images.repeats": IMAGE_ARRAYS,
    "game.images.named_splits": IMAGE_ARRAYS | {"data.images": "parts.npz", "it.array": "x", "it.split": "random"},
    "game.images.classes": {"it.task": "class"},
    "game.images.examples": IMAGE_SETS | {"it.task": "concept", "it.classes": ["shape"]},
    "encoder.graphs": GRAPHS,
    "encoder.images": IMAGES,
    "encoder.pretrained": IMAGES | {"it.name": "local-dir:network", "it.size": 16},
    "encoder.examples": IMAGE_SETS | {"game.task": "concept", "game.classes": ["shape"]},
    "head.images": IMAGE_SETS | {"game.task": "reconstruct"},
    "metric.noise_control": IMAGES | {"game.split": "random", "it.images": 16},
    "speaker.lexicon": {"game.attributes": 2, "game.values": 4, "data.lexicon": "words.csv"},
    "speaker.lexicon.fixed_length": WITH_DISTRACTORS | {"it.max_length": 2, "game.split": "all"},
    "speaker.phrasebook": {"data.morphemes": "morphemes.csv"},
    "listener.phrasebook": {"data.morphemes": "morphemes.csv"},
    "speaker.dictionary": {"optimizer.type": "reinforce"},
    "speaker.articulator": {"optimizer.type": "backprop", "listener.type": "lstm"},
    "speaker.continuous": {"optimizer.type": "backprop", "listener.type": "lstm"},
    "channel": configure_channel(*VOICE, "it"),
    "channel.espeak": configure_channel("it"),
    "channel.festival": configure_channel("it"),
    "channel.recorded": configure_channel("it") | {"data.voices": "voices", "it.layout": "{talker}/{symbol}_*"},
    "channel.source_filter": configure_channel("vowels", "it"),
    "channel.noise": {"data.noise": "noise"},
    "channel.room": {"data.rooms": "rooms"},
    "channel.noise.divide_by": {"data.noise": "named/noise"},
    "channel.room.divide_by": {"data.rooms": "named/rooms"},
    "channel.mel": FRAMES,
    "channel.mfcc": FRAMES,
    "channel.lfcc": FRAMES,
    "channel.whisper": FRAMES | {"it.name": "./whisper"},
    "channel.wav2vec2": FRAMES | {"it.name": "./wav2vec2"},
    "channel.masking": configure_channel(*VOICE, "mel", "it"),
    "channel.phonerec": configure_channel(*VOICE, "bandpass", "mel", "it") | {"it.steps": 1, "it.hidden": 4},
    "channel.truncation": {"channel.order": ["it"]},
    "channel.symbol_noise": {"channel.order": ["it"]},
    "listener.pooled": configure_channel(*VOICE) | {"listener.type": "pooled"},
    "listener.pooled.encoder": WITH_DISTRACTORS,
    "listener.e2e": configure_channel(*VOICE) | {"listener.type": "e2e"},
    "listener.convolutional": configure_channel(*VOICE) | {"listener.type": "convolutional"},
    "listener.convolutional.encoder": WITH_DISTRACTORS,
    **{
        f"listener.{name}.encoder": WITH_DISTRACTORS
        for name in ("symbols", "e2e", "linear", "slots", "lstm", "transformer", "attention")
    },
    "head.numbers": {"game.type": "colours"},
    "head.actions": {"game.type": "navigation"},
    "optimizer.backprop": {"speaker.type": "continuous", "listener.type": "lstm"},
    "optimizer.gaussian": {"speaker.type": "continuous", "listener.type": "lstm"},
    "optimizer.reinforce.baseline_notes": {"it.baseline": "meaning", "channel.order": ["truncation"]} | SMALL_GAME,
    "optimizer.dqn.target_every": {"it.return_steps": 1},
    "metric": MEASURED,
    "metric.tre": SMALL_GAME,
    "metric.topsim.pairs": {"it.exact_up_to": 3, "it.pairs": 1000},
    **{f"metric.{name}.period": {"it.meaning_distance": "circular"} for name in DISTANCES},
    **{f"metric.{name}.ranks": OBJECTS | {"it.meaning_distance": {"size": "absolute"}} for name in DISTANCES},
    **{f"metric.{name}.order": OBJECTS | {"it.meaning_distance": {"size": "absolute"}} for name in DISTANCES},
    "metric.abbreviation": OBJECTS | {"game.frequency": "count"},
    "metric.segmentation": {"speaker.max_length": 8, "it.threshold": 0.2},
    "metric.dispersion": ONE_VOWEL,
    "metric.dispersion.tolerance": {"it.tolerance": 3.0},
    "metric.dispersion.splits": {"game.split": "random", "game.values": 20, "evaluation.splits": ["all", "train"]},
    "metric.acoustic_topsim": configure_channel(*VOICE) | {"it.splits": ["test"]},
    "metric.confusions": SMALL_GAME | {"data.confusions": "confusions.csv", "it.rounds": 50, "it.shuffles": 3},
    "metric.confusions.rounds": NOISY,
    "metric.phone_errors": NOISY | {"it.rounds": 50},
    "metric.causal_influence": WITH_DISTRACTORS | {"it.rounds": 50},
    "metric.substitution": {"speaker.max_length": 1, "speaker.fixed_length": True, "it.rounds": 50} | WITH_DISTRACTORS,
    "metric.order": WITH_DISTRACTORS | {"it.rounds": 50, "listener.head.type": "effects:PositionBiasedHead"},
    "metric.ami": {"game.type": "vectors", "data.vectors": "vectors.csv"},
    "metric.efficiency": {"game.type": "colours", "data.colours": "vectors.csv"},
    "metric.population": WITH_DISTRACTORS | {"it.rounds": 50},
    "metric.teaching": {"it.steps": 4},
    "hook": SMALL_GAME,
    "hook.early_stopping": {"it.patience": 100, "validate_every": 1, "steps": 8},
    "hook.early_stopping.metric": {"it.target": 1.5},
    "hook.generations": ITERATED,
    "executor.local": {"it.workers": 1},
    "core.run.data": {"game.type": "colours"},
    "core.agent.channel": NOISY,
    "core.agent.share_encoder": WITH_DISTRACTORS,
    "core.agent.reset": {"stages.order": ["one", "two"], "stages.one.steps": 1, "stages.two.steps": 1},
    "core.channel.learning_rate": {"channel.order": ["dial"], "channel.dial.type": "effects:LearnedGain"},
    "core.channel.skip": NOISY,
    "core.condition": configure_channel(*VOICE, "noise") | {"data.noise": "noise", "it.phase": "test"},
    "core.condition.game": WITH_DISTRACTORS,
    "core.evaluation": SMALL_GAME,
    "core.evaluation.standard_error": WITH_DISTRACTORS | {"game.split": "all"},
    "core.evaluation.conditions": {"conditions.other.phase": "validation"},
    "core.population.neighbours": POPULATION,
    "core.population.casts": POPULATION,
}

# Settings that cannot change alone, each with the complete set of overrides.
COMBINED_OVERRIDES = {
    f"channel.{name}.source": {"it.source": "other", "data.other": f"other_{default}", f"data.{default}": ""}
    for name, default in {"noise": "noise", "room": "rooms", "recorded": "voices"}.items()
}

# Table keys that differ from the default of the kind.
KEYS = {
    "optimizer.cross_entropy": "agents.listener.optimizer",
    "core.agent.listener": "agents.listener",
}

# Observers that differ from the default of the kind.
OBSERVERS = {
    "channel.delay": effects.observe_training,
    "channel.dru": effects.observe_training,
    "channel.phonerec": effects.observe_fitted_weights,
    "channel.espeak.cache_mb": effects.observe_speech_cache,
    "channel.festival.cache_mb": effects.observe_speech_cache,
    "channel.espeak.timeout_s": effects.observe_synthesis_timeout,
    "channel.festival.timeout_s": effects.observe_synthesis_timeout,
    "channel.festival.speaker": effects.observe_festival_voices,
    "speaker.lexicon.fixed_length": effects.observe_evaluation,
    "core.agent.reset": effects.observe_run,
    "core.condition.game": effects.observe_evaluation,
    "hook.wandb": effects.observe_wandb_arguments,
    "executor.slurm": effects.observe_sbatch_options,
    "core.run.description": effects.observe_run_report,
    "core.sweep.description": effects.observe_sweep_report,
    "core.sweep.show": effects.observe_sweep_report,
    "core.sweep.report": effects.observe_sweep_report,
}

# Test values for settings whose type implies none with an effect, keyed by setting, by kind and name, or by name.
VALUES = {
    "encoder": {"type": "lstm"},
    "head": {"type": "effects:NegatedAttributeHead"},
    "combiner": {"type": "attention"},
    "game.switch_riddle.hears": {"prisoner_0": []},
    "game.particles.hears": {"agent_0": []},
    "game.pettingzoo.hears": {"long": []},
    "game.pettingzoo.environment": COUNTDOWN | {"action": "multi"},
    "game.pettingzoo.max_steps": 1,
    "game.pettingzoo.target_return": 99.0,
    "channel.erasure.probability": 0.9,
    "learning_rates": {"encoder": 0.1},
    "optimizer.cross_entropy.learning_rates": {"head": 0.1},
    "algorithm": "SGD",
    "options": {"eps": 0.1},
    "clip_norm": 1e-7,
    "betas": [0.5, 0.5],
    "optimizer.reinforce.baseline_notes": ["cut"],
    "speaker.vocabulary": 4,
    "listener.phrasebook.head": {"type": "slots"},
    "speaker.articulator.pinned": {"pitch": 120},
    "listener.convolutional.filters": [4],
    "metric.dispersion.targets": {"y": [280, 1700]},
    "metric.dispersion.splits": ["train"],
    "game.split": "all",
    "game.graph_files.numbers": ["kind"],
    "game.graph_files.categories": ["mass"],
    "game.graph_files.ignore": ["kind"],
    "game.graph_files.degrees": True,
    "game.table.columns": ["size", "shape"],
    "game.table.ignore": ["shape"],
    "game.table.frequency": "count",
    "game.table.split_column": "part",
    "game.array": "second",
    "game.labels": ["L"],
    "game.ignore": ["kind"],
    "game.images.features": "local-dir:network",
    "game.images.size": 24,
    "game.images.distractors": 3,
    "game.images.classes": ["shape"],
    "game.images.unseen_classes": 2,
    "encoder.pretrained.name": "local-dir:other_network",
    "encoder.examples.encoder": {"depth": 1},
    "head.images.filters": 8,
    "game.navigation.map": "...\n.#.\n...",
    "game.navigation.moves": 2,
    "channel.espeak.speaker": "eo+f2",
    "channel.festival.speaker": "ked_diphone",
    "channel.cache_mb": 0,
    "channel.timeout_s": 1e-9,
    "channel.extensions": ["wav"],
    "channel.train": ["b"],
    "channel.test": ["a"],
    "channel.use": ["a"],
    "channel.noise.train": ["a*"],
    "channel.noise.test": ["a*"],
    "channel.noise.takes": "([a-z])",
    "channel.recorded.longest_s": 0.02,
    "channel.whisper.name": "./other_whisper",
    "channel.wav2vec2.name": "./other_wav2vec2",
    "channel.layer": 1,
    "metric.confusions.attribute": "s2",
    "channel.phonerec.skip": ["bandpass"],
    "filters": [4],
    "metric.splits": ["test"],
    "metric.acoustic_topsim.splits": ["train"],
    "metric.substitution.splits": ["train"],
    "metric.rounds": 700,
    "metric.topsim.pairs": 2000,
    "metric.teaching.learning_rate": 0.3,
    "optimizer.dqn.epsilon": 0.5,
    "optimizer.dqn.target_every": 3,
    "metric.meaning_distance": "absolute",
    "metric.weights": {"s1": 3},
    "metric.period": 4,
    **{f"metric.{name}.order": {"size": ["10", "1", "20", "2"]} for name in DISTANCES},
    "metric.topsim.exact_up_to": 10,
    "metric.abbreviation.vocabulary": 20,
    "metric.causal_influence.messages": 2,
    "hook.early_stopping.metric": "step",
    "hook.early_stopping.target": 0,
    "hook.early_stopping.patience": 1,
    "hook.snapshots.metrics": ["information"],
    "hook.generations.replace": ["listener", "speaker"],
    "hook.wandb.tags": ["other"],
    **{f"hook.wandb.{name}": "other" for name in ("project", "entity", "group")},
    "section.comparisons.tables": [{"title": "One", "rows": {"a": {"steps": 1}}, "columns": {"b": {}}}],
    "section.comparisons.claims": [{"title": "One", "more": {"steps": 2, "split": "all"}, "less": 0}],
    "section.comparisons.lexicons": {"One": {"steps": 1}},
    "section.plots.lines": [{"title": "One", "x": "steps", "lines": {"a": {"split": "all"}}}],
    "section.plots.matrices": {"One": {"metric": "pair_accuracy", "steps": 1}},
    "executor.slurm.workers": 1,
    "executor.slurm.options": {"partition": "other"},
    "core.speaker": {"hidden": 9},
    "core.listener": {"hidden": 9},
    "core.run.channel": {"order": ["symbol_noise"]},
    "core.optimizer": {"type": "reinforce"},
    "core.game": {"split_seed": 1},
    "core.description": "Another line",
    "core.run.checkpoint_every": 1,
    "core.run.curves": ["all"],
    "core.run.agents": {"speaker": {"frozen": True}},
    "core.run.precision": "bfloat16",
    "core.run.data": {"colours": "vectors.csv"},
    "core.run.stages": {"order": ["one"], "one": {"steps": 1}},
    "core.agent.load": "earlier",
    "core.condition.game": {"distractors": 3},
    "core.population.neighbours": 1,
    "core.run.conditions": {"other": {"phase": "validation"}},
    "core.run.population": {"sizes": {"speaker": 2}},
    "core.run.evaluation": {"splits": ["test"]},
    "core.run.metrics": {"ami": {"shuffles": 0}},
    "core.run.hooks": {"early_stopping": {"target": 0}},
    "core.agent.channel": {"skip": ["symbol_noise"]},
    "core.agent.share_encoder": "listener",
    "core.channel.order": ["symbol_noise"],
    "core.channel.skip": ["symbol_noise"],
    "core.condition.channel": {"skip": ["noise"]},
    "core.evaluation.conditions": ["other"],
    "core.evaluation.splits": ["test"],
    "core.evaluation.standard_error": 0.02,
    "core.evaluation.min_rounds": 100,
    "core.population.sizes": {"speaker": 2},
    "core.population.casts": [["speaker1", "listener2"], ["speaker2", "listener1"]],
    "core.sweep.experiment": "graph/baseline",
    "core.sweep.set": {"steps": 1},
    "core.sweep.grid": {"steps": [1, 2]},
    "core.sweep.variants": {"one": {"seeds": 1}},
    "core.sweep.quick": {"seeds": 1},
    "core.sweep.show": ["accuracy_strangers"],
    "core.sweep.report": {
        "comparisons": {"claims": [{"title": "One", "more": {"steps": 2, "split": "all"}, "less": 0}]}
    },
}

SYNTHESIS = "builtins/channels/synthesis"
IMAGE_FILES = "builtins/datasets/images/test_image_files.py"
BACKBONES = "builtins/networks/test_backbones.py"
CLUSTERS = "builtins/executors/test_clusters.py"
DASK_TEST = f"{CLUSTERS}::test_dask_cluster_respects_workers_and_stops_jobs_on_close"
CORPORA_TEST = "builtins/datasets/corpora/test_corpora.py::test_fetched_corpora_are_ready_to_use"
# Settings that need a server, a device or a separate process, each with the test that covers it.
COVERING_TESTS = {
    "executor.dask.workers": DASK_TEST,
    "executor.dask.scheduler": DASK_TEST,
    "corpus.air.mirror": CORPORA_TEST,
    "corpus.clotho.mirror": CORPORA_TEST,
    **dict.fromkeys(
        [f"section.quiz.{name}" for name in ("taught", "new", "condition", "seed")],
        "builtins/report/quiz/test_quiz.py::test_quiz_settings_select_condition_counts_and_seed",
    ),
    "channel.noise.lossy_copies": (
        "builtins/channels/acoustics/test_noise.py::test_low_bitrate_copies_share_the_split_of_their_recording"
    ),
    **dict.fromkeys(
        ["channel.whisper.revision", "channel.wav2vec2.revision"],
        "builtins/channels/features/test_pretrained_encoders.py::test_revision_selects_the_snapshot",
    ),
    "game.graph_files.merge_repeated_edges": (
        "builtins/datasets/graphs/test_tu_files.py::test_repeated_tu_edges_are_merged_as_by_torch_geometric"
    ),
    **dict.fromkeys(
        [f"game.table.{name}" for name in ("delimiter", "decimal", "blank")],
        "builtins/games/test_table.py::test_format_settings_determine_the_objects",
    ),
    "game.table.records": "builtins/games/test_table.py::test_records_setting_selects_the_objects_of_a_json_file",
    **dict.fromkeys(
        [f"game.{game}.{name}" for game in ("vectors", "colours") for name in ("delimiter", "decimal")],
        "builtins/games/test_vectors.py::test_delimiter_and_decimal_settings_determine_the_vectors",
    ),
    **dict.fromkeys(
        ["game.table.thousands", "game.vectors.suffixed_labels", "game.colours.suffixed_labels"],
        "core/migrations/test_format_2.py::test_tables_are_read_as_in_format_2",
    ),
    "game.images.bit_depth": f"{IMAGE_FILES}::test_bit_depth_overrides_the_brightest_sample",
    "game.images.mirrored_copies": f"{IMAGE_FILES}::test_flipped_image_shares_split_of_original",
    "game.images.model_interpolation": f"{BACKBONES}::test_resized_input_matches_timm_transform",
    "encoder.pretrained.model_interpolation": f"{BACKBONES}::test_fine_tuned_encoder_uses_model_interpolation",
    "channel.recorded.layout": f"{SYNTHESIS}/test_recorded.py::test_layout_determines_held_out_talkers",
    "core.run.device": "integration/test_cuda.py::test_agent_outputs_match_the_cpu",
    "core.run.compile": "core/vectorization/test_tracing.py::test_compile_is_an_error_on_a_cpu",
    "core.run.programs": f"{SYNTHESIS}/test_voices.py::test_espeak_is_found_under_configured_or_homebrew_prefix",
    "core.sweep.pack": (
        "core/sweeps/test_packed_sweeps.py::test_run_that_diverges_or_stops_early_does_not_affect_its_pack"
    ),
    "core.sweep.sample": "core/sweeps/test_random_search.py::test_sampled_initial_scales_train_as_one_pack",
    "core.sweep.executor": f"{CLUSTERS}::test_killed_dask_sweep_resumes",
}
