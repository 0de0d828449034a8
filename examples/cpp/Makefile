PYTHON ?= python3
CFLAGS ?= -O2 -fno-math-errno -fno-trapping-math -Wall -Wextra
CXXFLAGS ?= -O2 -Wall -Wextra
FUNCTIONS := controller controller_jacobian simulate

cartpole: main.cpp $(FUNCTIONS:=.o)
	$(CXX) -std=c++17 $(CXXFLAGS) $^ -o $@

$(FUNCTIONS:=.o): %.o: generated.stamp
	$(CC) -std=c11 $(CFLAGS) -c $*.c -o $@

generated.stamp: generate.py
	$(PYTHON) generate.py
	touch $@

.PHONY: clean
clean:
	$(RM) cartpole generated.stamp $(FUNCTIONS:=.c) $(FUNCTIONS:=.h) $(FUNCTIONS:=.o)
