"""The paper's open question: do other Transformers, or recurrent models, do better?"""
