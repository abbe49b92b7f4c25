# The trials do the arithmetic, so they are optimised, unlike the test bodies. tests/cuda runs them at larger sizes.
add_library(backend_trials STATIC attention_trial.cpp blend_trial.cpp feed_forward_trial.cpp latent_trials.cpp linked_mix.cpp projection_trial.cpp recurrent_trial.cpp reference.cpp rig.cpp routing_trial.cpp
                                  shuffled_feed.cpp)
target_include_directories(backend_trials PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(backend_trials PUBLIC sluice_backend)

find_package(rapidcheck REQUIRED)
sluice_tests(backend backend_trials sluice_cpu sluice_cuda rapidcheck)
target_sources(backend_tests PRIVATE fixture.cpp)
